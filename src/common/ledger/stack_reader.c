#include "common/ledger/stack_reader.h"

uint32_t reader_context_parent(const struct reader *reader, uint32_t context)
{
    struct stack_id stack = reader_stack_id(reader, context);
    return reader_step_out(reader, &stack, &(uint32_t){0}) ? stack.context : 0;
}

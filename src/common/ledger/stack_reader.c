#include "common/ledger/stack_reader.h"

uint32_t reader_context_parent(const struct reader *reader, uint32_t context)
{
    const struct ledger_node *node = reader_record(reader, LEDGER_CONTEXTS, context);
    uint32_t parent = node != NULL && context >= ROOTS_END ? LOAD(&node->parent) : 0;
    const struct ledger_node *above = reader_record(reader, LEDGER_CONTEXTS, parent);
    return above != NULL && LOAD(&above->depth) + 1 == LOAD(&node->depth) ? parent : 0;
}

#include "common/ledger/stack_reader.h"

uint32_t reader_context_parent(const struct reader *reader, uint32_t context)
{
    const struct ledger_node *node = reader_record(reader, LEDGER_CONTEXTS, context);
    uint32_t parent = node != NULL && context >= ROOTS_END ? LOAD(&node->parent) : 0;
    const struct ledger_node *above = reader_record(reader, LEDGER_CONTEXTS, parent);
    return above != NULL && LOAD(&above->depth) + 1 == LOAD(&node->depth) ? parent : 0;
}

bool reader_step_out(const struct reader *reader, struct stack_id *stack, uint32_t *frame)
{
    struct stack_id caller = reader_stack_id(reader, reader_context_parent(reader, stack->context));
    if (caller.context == 0)
        return false;
    const struct ledger_node *node = reader_record(reader, LEDGER_CONTEXTS, stack->context);
    *frame = LOAD(&node->key);
    if (LOAD(&node->stamp) != stack->stamp ||
        context_stamp(caller.context, caller.stamp, *frame) != stack->stamp)
        return false;
    *stack = caller;
    return true;
}

struct site_copy reader_copy_site(const struct reader *reader, uint32_t index, uint32_t folds)
{
    const struct ledger_stacks *stacks = &reader->view.header->stacks;
    const struct ledger_site *site = ledger_record(&reader->view, LEDGER_SITES, index);
    if ((folds & 1) && index == ACQUIRE(&stacks->from))
        return (struct site_copy){.index = index, .sharing = SITE_SHARED};
    struct site_copy copy = {.stack = reader_stack_id(reader, ACQUIRE(&site->context))};
    bool is_folding = (folds & 1) && index == ACQUIRE(&stacks->into);
    copy.temporaries = ACQUIRE(is_folding ? &stacks->temporaries : &site->temporaries);
    copy.space = ACQUIRE(is_folding ? &stacks->space : &site->space);
    copy.objects = ACQUIRE(is_folding ? &stacks->objects : &site->objects);
    copy.index = index;
    copy.thread = UNTRUSTED(site->thread);
    copy.labels = UNTRUSTED(site->labels);
    copy.function = UNTRUSTED(site->function);
    copy.round = LOAD(&site->round);
    copy.size_class = UNTRUSTED(site->size_class);
    copy.kind = UNTRUSTED(site->kind) % SITE_KINDS;
    copy.sharing = ACQUIRE(&site->sharing);
    return copy;
}

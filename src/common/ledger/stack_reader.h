/* Reads the sites and contexts of a ledger whose host may be recycling them. Only the command calls
 * it; it is here as the reading half of site_table.h.
 *
 * A site that a cell of a running snapshot names stays as it is, with its whole stack. Any other
 * may change at any time. */
#pragma once

#include "common/ledger/reader.h"

/* A context with the stamp that it had, which names one stack even after the context is reused. */
struct stack_id {
    uint32_t context;
    uint32_t stamp;
};

static inline struct stack_id reader_stack_id(const struct reader *reader, uint32_t context)
{
    const struct ledger_node *node = reader_record(reader, LEDGER_CONTEXTS, context);
    return (struct stack_id){context, node != NULL ? ACQUIRE(&node->stamp) : 0};
}

/* The caller's context; or 0 for a root, and in a damaged ledger. A walk by it always ends. */
uint32_t reader_context_parent(const struct reader *reader, uint32_t context);

/* Steps from a stack that is no root to its caller, and gives its innermost frame. Returns false if
 * the stack has been removed, or is damaged. */
bool reader_step_out(const struct reader *reader, struct stack_id *stack, uint32_t *frame);

/* A site's fields at one moment. */
struct site_copy {
    uint64_t objects;
    uint64_t space;
    uint64_t temporaries;
    struct stack_id stack; /* its context is 0 if the site is free */
    uint32_t index;
    uint32_t thread;
    uint32_t labels;
    int32_t function;
    uint32_t round;
    uint16_t size_class;
    uint8_t kind;
    uint8_t sharing;
};

/* Copies a site below the reader's count, as it is once the fold under way is complete. `folds` is
 * from the header. The copies of all sites add up if that is still the same afterwards. */
struct site_copy reader_copy_site(const struct reader *reader, uint32_t index, uint32_t folds);

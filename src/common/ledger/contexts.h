/* Changes the calling-context tree. For hooks. Only one thread may do so at a time.
 *
 * Most contexts are added right after their parent, and are found there. Indexes find the rest.
 * Each group of neighbouring parents has its own, as a program mostly adds to stacks that it has
 * just used or made, and their small indexes are then in the processor's cache. */
#pragma once

#include "common/ledger/ledger.h"
#include "common/ledger/record_index.h"

/* What the writer alone knows of a ledger's contexts. */
struct context_tree {
    struct ledger *ledger;
    struct arena *arena;
    struct record_index *groups[LEDGER_SEGMENTS];
    /* Removable parents share one index. None ever shrinks, so with one for each group, memory
     * would creep up as parents with many children came and went. */
    struct record_index under_removable;
    uint32_t end;             /* no context from here on has ever been used */
    uint32_t newest;          /* the last one added, which has no child; or 0 */
    uint32_t first_removable; /* those before it stay for good */
    uint32_t first_free;
    uint32_t free_count;
    uint64_t removed; /* how many have ever been */
    /* For each removable context: its children plus its holders; or, if it is free, the next. */
    uint32_t *uses[LEDGER_SEGMENTS];
};

/* The ledger must have no contexts but its roots. */
void contexts_init(struct context_tree *tree, struct ledger *ledger, struct arena *arena);

/* The context of a call from `parent`, which is added if it is new. 0 means that there was no room,
 * also as the parent. */
uint32_t intern_context(struct context_tree *tree, uint32_t parent, uint32_t frame);

/* Lets the contexts that are added from now on be removed, which costs memory for each. */
void contexts_allow_removal(struct context_tree *tree);

/* Adds 1 or -1 to the holders of a context. */
void contexts_count_holder(struct context_tree *tree, uint32_t context, int change);

/* Removes a context if it has no holder and no child, and then likewise its parent. */
void contexts_prune(struct context_tree *tree, uint32_t context);

/* About how many bytes the contexts in use take, in the ledger and beside it. */
static inline uint64_t contexts_memory(const struct context_tree *tree)
{
    return (uint64_t)(tree->end - tree->free_count) *
           (sizeof(struct ledger_node) + 2 * sizeof(uint32_t));
}

static inline struct ledger_node *contexts_at(const struct ledger *ledger, uint32_t context)
{
    return ledger_record(&ledger->view, LEDGER_CONTEXTS, context);
}

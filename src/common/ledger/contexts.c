#include "common/ledger/contexts.h"

enum { GROUP_SIZE = 1024 };

void contexts_init(struct context_tree *tree, struct ledger *ledger, struct arena *arena)
{
    *tree = (struct context_tree){
        .ledger = ledger, .arena = arena, .end = ROOTS_END, .first_removable = UINT32_MAX};
}

void contexts_allow_removal(struct context_tree *tree)
{
    tree->first_removable = MIN(tree->first_removable, tree->end);
}

static struct indexed_table table_of(const struct context_tree *tree)
{
    return (struct indexed_table){&tree->ledger->view, LEDGER_CONTEXTS};
}

static bool is_removable(const struct context_tree *tree, uint32_t context)
{
    return context >= tree->first_removable && context < tree->end;
}

static uint32_t *uses_of(const struct context_tree *tree, uint32_t context)
{
    unsigned segment = ledger_segment_of(context);
    return &tree->uses[segment][context - ledger_segment_start(segment)];
}

void contexts_count_holder(struct context_tree *tree, uint32_t context, int change)
{
    if (is_removable(tree, context))
        *uses_of(tree, context) += (uint32_t)change;
}

/* NULL if the parent's segment has no indexes yet. */
static struct record_index *index_under(struct context_tree *tree, uint32_t parent)
{
    if (parent >= tree->first_removable)
        return &tree->under_removable;
    unsigned segment = ledger_segment_of(parent);
    struct record_index *groups = tree->groups[segment];
    return groups != NULL ? &groups[(parent - ledger_segment_start(segment)) / GROUP_SIZE] : NULL;
}

static size_t length_of(unsigned segment)
{
    return ledger_segment_end(segment) - ledger_segment_start(segment);
}

/* The index under a parent, with room for this hash; or NULL. */
static struct record_index *make_room(struct context_tree *tree, uint32_t parent, uint64_t hash)
{
    unsigned segment = ledger_segment_of(parent);
    if (index_under(tree, parent) == NULL)
        tree->groups[segment] =
            arena_take(tree->arena, length_of(segment) / GROUP_SIZE * sizeof(struct record_index));
    struct record_index *index = index_under(tree, parent);
    return index != NULL && record_index_make_room(index, table_of(tree), hash, tree->arena) ? index
                                                                                             : NULL;
}

static uint32_t find(struct context_tree *tree, uint32_t parent, uint32_t frame)
{
    if (parent + 1 < tree->end) {
        const struct ledger_node *next = contexts_at(tree->ledger, parent + 1);
        if (LOAD(&next->parent) == parent && LOAD(&next->key) == frame && LOAD(&next->stamp) != 0)
            return parent + 1;
    }
    const struct record_index *index = index_under(tree, parent);
    return index != NULL ? record_index_find(index, table_of(tree), context_hash(parent, frame))
                         : 0;
}

/* Adds the record `end` to those in use. */
static bool append(struct context_tree *tree)
{
    unsigned segment = ledger_segment_of(tree->end);
    if (tree->end >> CONTEXT_BITS != 0)
        return false;
    if (tree->end >= tree->first_removable && tree->uses[segment] == NULL) {
        tree->uses[segment] = arena_take(tree->arena, length_of(segment) * sizeof(uint32_t));
        if (tree->uses[segment] == NULL)
            return false;
    }
    if (ledger_append_alone(tree->ledger, LEDGER_CONTEXTS) != tree->end)
        return false;
    tree->end++;
    return true;
}

static uint32_t add(struct context_tree *tree, uint32_t parent, uint32_t frame)
{
    uint32_t context = tree->first_free != 0 ? tree->first_free : tree->end;
    uint64_t hash = context_hash(parent, frame);
    struct record_index *index = NULL;
    if (context != parent + 1 && (index = make_room(tree, parent, hash)) == NULL)
        return 0;
    if (context == tree->first_free) {
        tree->first_free = *uses_of(tree, context);
        tree->free_count--;
        *uses_of(tree, context) = 0;
    } else if (!append(tree)) {
        return 0;
    }
    struct ledger_node *node = contexts_at(tree->ledger, context);
    STORE(&node->parent, parent);
    STORE(&node->key, frame);
    RELEASE(&node->stamp,
            context_stamp(parent, LOAD(&contexts_at(tree->ledger, parent)->stamp), frame));
    if (index != NULL)
        record_index_add(index, table_of(tree), hash, context);
    contexts_count_holder(tree, parent, 1);
    return tree->newest = context;
}

uint32_t intern_context(struct context_tree *tree, uint32_t parent, uint32_t frame)
{
    if (parent == 0)
        return 0;
    uint32_t context = parent != tree->newest ? find(tree, parent, frame) : 0;
    return context != 0 ? context : add(tree, parent, frame);
}

void contexts_prune(struct context_tree *tree, uint32_t context)
{
    while (is_removable(tree, context) && *uses_of(tree, context) == 0) {
        struct ledger_node *node = contexts_at(tree->ledger, context);
        uint32_t parent = LOAD(&node->parent);
        if (LOAD(&node->stamp) == 0)
            return;
        struct record_index *index = context != parent + 1 ? index_under(tree, parent) : NULL;
        if (index != NULL)
            record_index_remove(index, table_of(tree), context);
        STORE(&node->stamp, 0);
        *uses_of(tree, context) = tree->first_free;
        tree->first_free = context;
        tree->free_count++;
        tree->removed++;
        if (tree->newest == context)
            tree->newest = 0;
        contexts_count_holder(tree, parent, -1);
        context = parent;
    }
}

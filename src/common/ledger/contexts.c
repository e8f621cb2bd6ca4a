#include "common/ledger/contexts.h"

/* The link that leads to this child of `parent`, or the empty one where it would go. */
ALWAYS_INLINE _Atomic uint32_t *find_link(const struct ledger *ledger, uint32_t parent,
                                          uint32_t frame)
{
    _Atomic uint32_t *link = &contexts_at(ledger, parent)->children;
    uint64_t path = ((uint64_t)parent << 32 | frame) * HASH_GOLDEN;
    for (uint32_t index; (index = LOAD(link)) != 0; path <<= 1) {
        struct ledger_node *node = contexts_at(ledger, index);
        if (LOAD(&node->key) == frame)
            break;
        link = &node->siblings[path >> 63];
    }
    return link;
}

static uint32_t take_free(struct ledger *ledger)
{
    struct ledger_stacks *stacks = &ledger->view.header->stacks;
    uint32_t index = stacks->first_free_context;
    if (index == 0)
        return ledger_append(ledger, LEDGER_CONTEXTS, 1);
    struct ledger_node *node = contexts_at(ledger, index);
    stacks->first_free_context = LOAD(&node->children);
    stacks->free_contexts--;
    STORE(&node->children, 0);
    return index;
}

uint32_t intern_context(struct ledger *ledger, uint32_t parent, uint32_t frame)
{
    if (parent == 0)
        return 0;
    _Atomic uint32_t *link = find_link(ledger, parent, frame);
    uint32_t index = LOAD(link);
    if (index != 0 || (index = take_free(ledger)) == 0)
        return index;
    const struct ledger_node *above = contexts_at(ledger, parent);
    struct ledger_node *node = contexts_at(ledger, index);
    STORE(&node->parent, parent);
    STORE(&node->key, frame);
    STORE(&node->depth, (uint16_t)(LOAD(&above->depth) + 1));
    RELEASE(&node->stamp, context_stamp(parent, LOAD(&above->stamp), frame));
    STORE(link, index);
    ledger->view.header->stacks.newest_context = index;
    return index;
}

/* Any leaf below a node of a trie shares the node's path, and so can take its place. */
static void remove_from_trie(const struct ledger *ledger, _Atomic uint32_t *link)
{
    struct ledger_node *node = contexts_at(ledger, LOAD(link));
    _Atomic uint32_t *to_leaf = link;
    struct ledger_node *leaf = node;
    while (LOAD(&leaf->siblings[0]) != 0 || LOAD(&leaf->siblings[1]) != 0) {
        to_leaf = &leaf->siblings[LOAD(&leaf->siblings[0]) == 0];
        leaf = contexts_at(ledger, LOAD(to_leaf));
    }
    uint32_t replacement = LOAD(to_leaf);
    STORE(to_leaf, 0);
    if (leaf == node)
        return;
    for (size_t side = 0; side < 2; side++) {
        STORE(&leaf->siblings[side], LOAD(&node->siblings[side]));
        STORE(&node->siblings[side], 0);
    }
    STORE(link, replacement);
}

void contexts_prune(struct ledger *ledger, uint32_t context)
{
    struct ledger_stacks *stacks = &ledger->view.header->stacks;
    while (context >= ROOTS_END) {
        struct ledger_node *node = contexts_at(ledger, context);
        if (node->sites != 0 || LOAD(&node->children) != 0 || LOAD(&node->stamp) == 0)
            return;
        uint32_t parent = LOAD(&node->parent);
        remove_from_trie(ledger, find_link(ledger, parent, LOAD(&node->key)));
        STORE(&node->stamp, 0);
        STORE(&node->children, stacks->first_free_context);
        stacks->first_free_context = context;
        stacks->free_contexts++;
        stacks->removed_contexts++;
        context = parent;
    }
}

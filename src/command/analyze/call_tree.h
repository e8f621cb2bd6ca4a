/* A query's amounts on the tree of calls: what the tree, collapsed and SVG formats draw. */
#pragma once

#include "command/analyze/calls.h"
#include "command/analyze/query.h"

struct call_tree_node {
    struct amount self;
    struct amount total;
    uint64_t width;       /* the total; in a difference, all growth and shrinkage below, unsigned */
    uint32_t first_child; /* children are linked widest first */
    uint32_t next_sibling;
    uint32_t depth;
};

struct call_tree {
    struct calls calls;
    struct call_tree_node *nodes; /* one for each call, at the same index */
};

/* Unless `by` is NULL, the values of that label become the outermost frames. */
struct call_tree call_tree_build(const struct query *query, const char *by);
void call_tree_free(struct call_tree *tree);

/* The next node depth first, skipping those below `min_width`. Start from 0; the end is 0 too. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, uint64_t min_width);

static inline uint32_t call_tree_parent(const struct call_tree *tree, uint32_t node)
{
    return tree->calls.list.at[node].parent;
}

static inline const char *call_tree_name(const struct call_tree *tree, uint32_t node)
{
    return node == 0 ? "all" : profile_string(tree->calls.profile, tree->calls.list.at[node].name);
}

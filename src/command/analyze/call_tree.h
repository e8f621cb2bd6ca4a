/* Amounts on a tree of calls: what the tree, collapsed and SVG formats draw, and the roots show. */
#pragma once

#include "command/analyze/query.h"

struct call_tree_node {
    uint32_t parent; /* it has a lower index */
    text_id name;
    struct amount self;
    struct site call; /* only under a root: the line of the parent that called it */
    int64_t calls;    /* only under a root: how often it was entered, if that was counted */

    /* call_tree_link sets these. */
    int64_t calls_below; /* its own calls and those of its descendants */
    struct amount total;
    uint64_t width;       /* the total; in a difference, all growth and shrinkage below, unsigned */
    uint32_t first_child; /* children are linked largest first */
    uint32_t next_sibling;
    uint32_t depth;
};

/* Node 0 is the top. The caller frees `at`. */
typedef VECTOR(struct call_tree_node) call_tree;

/* Unless `by` is NULL, the values of that label become the outermost frames. */
call_tree call_tree_build(const struct query *query, const char *by);

/* Adds up a tree's nodes, and links them in the order of their widths or else of their totals. */
void call_tree_link(call_tree *tree, bool by_width);

/* The next node depth first, skipping those below `min_width`. Start from 0; the end is 0 too. */
uint32_t call_tree_next(const call_tree *tree, uint32_t node, uint64_t min_width);

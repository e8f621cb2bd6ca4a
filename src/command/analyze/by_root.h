/* A profile by root: each one's figures and its tree of contexts, and the rest by function. */
#pragma once

#include "command/analyze/lists.h"

/* A function, as called from one line of its parent. Node 0 of a root stands for the root itself.
 */
struct rooted_node {
    uint32_t parent;
    uint32_t first_child; /* the largest */
    uint32_t next_sibling;
    text_id function;
    struct site call; /* in the parent */
    struct amount total;
    int64_t calls;       /* its entries, if they were counted */
    int64_t calls_below; /* with its own */
};

struct rooted_root {
    text_id name;
    int64_t entries;     /* 0: unknown */
    struct amount total; /* of the report's type */
    struct amount allocations;
    struct amount allocated;
    struct amount kept;
    VECTOR(struct rooted_node) nodes;
};

struct rooted {
    VECTOR(struct rooted_root) roots; /* largest first */
    struct list rest;
    const char *uncounted; /* why a root may have no entries */
};

/* It finds no roots in a difference. */
void rooted_build(struct rooted *rooted, struct report *report, bool with_trees);
void rooted_free(struct rooted *rooted);

/* The parts of the formats. Those for a terminal print nothing, and return false, if there are no
 * roots. */
bool rooted_print_figures(struct report *report, bool with_rest);
bool rooted_print_trees(struct report *report);
void rooted_json(struct report *report, bool with_trees);

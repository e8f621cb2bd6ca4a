/* Adds up a profile by its `root` label, which names the scope, such as a request, in which a block
 * was allocated (doc/roots.md). For the reports. */
#pragma once

#include "command/analyze/ranking.h"

/* A calling context under a root: a function, as called from one line of its parent. */
struct root_node {
    uint32_t parent;
    uint32_t first_child; /* children are linked largest first */
    uint32_t next_sibling;
    text_id function;
    struct site call; /* in the parent */
    struct amount total;
    int64_t calls;       /* how often it was entered, if that was counted */
    int64_t calls_below; /* its own calls and those of its descendants */
};

struct root_summary {
    text_id name;
    int64_t entries;     /* how often it was entered; 0 if that is unknown */
    struct amount total; /* of the query's type */
    struct amount allocations;
    struct amount allocated;
    struct amount kept;
    VECTOR(struct root_node) nodes; /* node 0 is the root itself */
};

struct by_root {
    VECTOR(struct root_summary) roots; /* largest first */
    ranking rest;                      /* what is under no root, by function */
    const char *uncounted;             /* why a root's entries may be unknown */
};

/* `nodes` are filled only `with_trees`. A difference has no roots. */
struct by_root by_root_build(const struct query *query, bool with_trees);
void by_root_free(struct by_root *by_root);

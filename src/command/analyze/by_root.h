/* Adds up a profile by its `root` label, which names the scope, such as a request, in which a block
 * was allocated (doc/roots.md). For the reports. */
#pragma once

#include "command/analyze/call_tree.h"
#include "command/analyze/ranking.h"

struct root_summary {
    text_id name;
    int64_t entries;     /* how often it was entered; 0 if that is unknown */
    struct amount total; /* of the query's type */
    struct amount allocations;
    struct amount allocated;
    struct amount kept;
    call_tree nodes; /* node 0 is the root itself; the others are split by calling line */
};

struct by_root {
    VECTOR(struct root_summary) roots; /* largest first */
    ranking rest;                      /* what is under no root, by function */
    const char *uncounted;             /* why a root's entries may be unknown */
};

/* `nodes` are filled only `with_trees`. A difference has no roots. */
struct by_root by_root_build(const struct query *query, bool with_trees);
void by_root_free(struct by_root *by_root);

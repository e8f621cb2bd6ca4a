/* Walks a finished graph, to mark each block as reachable, lost or indirectly lost, and to give it
 * a holder. Code outside scan/ uses only the types. */
#pragma once

#include "command/util/memory.h"

enum scan_reach { SCAN_LOST, SCAN_INDIRECT, SCAN_REACHABLE };

/* The result for a group of blocks. */
struct scan_mark {
    enum scan_reach reach;
    char *holder;         /* a global's name, or such as `[stack]`; or NULL */
    uint32_t holder_site; /* otherwise the ledger's site of the block that holds them, or 0 */
};

struct scan_result {
    uint32_t *mark_of_cell; /* the index in `marks` plus one; 0 for none */
    VECTOR(struct scan_mark) marks;
};

struct graph;

/* `result->mark_of_cell` must have room for the graph's cells. */
void reachability_mark(struct graph *graph, struct scan_result *result);

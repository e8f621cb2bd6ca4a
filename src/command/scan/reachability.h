/* Walks a finished graph, to mark each block as reachable, lost or indirectly lost, and to give it
 * a holder. Code outside scan/ uses only the types. */
#pragma once

#include "command/fork/pinned_heap.h"

enum scan_reach { SCAN_LOST, SCAN_INDIRECT, SCAN_REACHABLE };

/* The result for a group of blocks. */
struct scan_mark {
    enum scan_reach reach;
    char *holder;         /* a global's name, or such as `[stack]` or `FUNCTION()`; or NULL */
    uint32_t holder_site; /* the site of the lost block that holds them, or 0 */
    bool is_repeat;       /* a parent, child or sibling has reported these very blocks as lost */
};

struct scan_result {
    uint32_t *mark_of_cell; /* the index in `marks` plus one; 0 for none */
    VECTOR(struct scan_mark) marks;
    bool has_inherited; /* the inherited blocks were judged too; see inheritance.h for the sites */
    struct pinned_tallies inherited;
};

struct graph;

/* `result->mark_of_cell` must have room for the graph's cells. */
void reachability_mark(struct graph *graph, struct scan_result *result);

/* Walks a finished graph, to mark each block as reachable, lost or indirectly lost, and to give it
 * a holder. For scan/. */
#pragma once

#include "command/scan/graph.h"
#include "command/scan/scan_types.h"

/* `result->mark_of_cell` must have room for the graph's cells. */
void reachability_mark(struct graph *graph, struct scan_result *result);

/* Walks a finished graph, and gives every block its reach and its holder. */
#pragma once

#include "command/scan/graph.h"
#include "command/scan/scan.h"

/* `result->mark_of_cell` must have room for the graph's cells. */
void marks_assign(struct graph *graph, struct scan_result *result);

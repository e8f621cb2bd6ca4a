/* Gives the ledger to the tree's dumper, and starts one if none answers. Never allocates. */
#pragma once

#include <stdbool.h>

/* Returns false, after a warning, if no dumper will get it. Otherwise it also maps the marker page,
 * by which commands find that dumper. */
bool handover_ledger(int ledger);

bool handover_finds_no_dumper(void);

/* Returns a socket to the dumper that does not block, or a negative error. */
long handover_connect(void);

/* Whether this program had to start the dumper. */
bool handover_started_dumper(void);

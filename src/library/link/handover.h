/* Gives a ledger to the tree's dumper, and starts one if none answers. Never allocates. */
#pragma once

#include "common/protocol/tree.h"

/* Returns false, after a warning, if no dumper will get it. The tree may get a new socket. */
bool handover_ledger(struct tree *tree, int ledger);

bool handover_finds_no_dumper(const struct tree *tree);

/* Returns a socket that does not block, or a negative error. */
long handover_connect(const struct tree *tree);

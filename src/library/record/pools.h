/* The blocks that a program reports from its own pools. For any thread; never calls malloc.
 *
 * Each pool has a hash table of its own, so its addresses may be those of other blocks, and
 * clearing it looks at nothing else. */
#pragma once

#include "common/cpu/cpu.h"

/* Starts with no pools. Call it for each new ledger. */
void pools_init(void);

void pools_allocate(const char *name, void *block, size_t size, struct registers caller);
void pools_free(const char *name, void *block);
void pools_clear(const char *name);

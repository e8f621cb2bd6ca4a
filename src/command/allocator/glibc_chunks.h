/* Tells from glibc's own records which of its chunks are in use, where no ledger says so. */
#pragma once

#include "command/proc/host_memory.h"
#include "command/util/ranges.h"

/* Adds the usable bytes of each chunk in `heap` that is surely in use, or none if the chunks cannot
 * be followed to its end. `heaps` is all of the allocator's memory, sorted. */
void glibc_chunks_in_use(struct host_memory *memory, const struct ranges *heaps, struct range heap,
                         struct ranges *used);

/* Writes the allocator's own statistics into the ledger, as the dumper cannot get them from
 * outside.
 *
 * Reading them takes the allocator's locks and follows its lists. At exit a lock may be held for
 * good, as by a call that a signal handler interrupted, and a list may be broken. So they are read
 * by a process that shares our memory, and that ends itself on a fault or after a moment. */
#pragma once

#include "common/ledger/format.h"

/* Asks the allocator how it rounds large sizes. Call it once, outside any call of the allocator. */
void allocator_stats_ask_sizes(void);

/* Puts that answer into a new ledger, such as a forked child's. */
void allocator_stats_describe(struct ledger_header *header);

/* Call it from exit, with the other threads parked and all signals blocked. */
void allocator_stats_publish(void);

/* Writes the allocator's own statistics into the ledger, as the dumper cannot get them from
 * outside.
 *
 * Reading them takes the allocator's locks and follows its lists. At exit a lock may be held for
 * good, as by a call that a signal handler interrupted, and a list may be broken. So they are read
 * by a process that shares our memory, and that ends itself on a fault or after a moment. */
#pragma once

/* Call it from exit, with the other threads parked and all signals blocked. */
void allocator_stats_publish(void);

/* The level of the heap: its live bytes, followed closely enough to tell when it peaks. For hooks.
 *
 * A peak is declared each time the level passes the last by 1/256. Threads report their changes in
 * batches that add up to 1/512 of it, so the last peak declared is within 1% of the true one. With
 * several threads a batch is at least LEVEL_SHARED_BATCH, or a small heap would be fought over. */
#pragma once

#include "common/base/lock.h"

#include <stdalign.h>

enum { LEVEL_SHARED_BATCH = 512 };

struct level_share {
    _Atomic int64_t change; /* not yet reported */
    int64_t batch;
    _Atomic uint32_t round; /* the one that its thread records for */
};

/* The figures are in struct ledger_level. */
struct heap_level {
    struct lock lock;     /* for declaring a peak or a round; no other is taken under it */
    _Atomic int64_t mark; /* of the `growth` option */
};

/* Moves a thread on to the header's round. */
void level_enter_round(struct level_share *share, uint32_t round);

void level_report(struct level_share *share);

/* Call once the block is in the table. */
ALWAYS_INLINE void level_rise(struct level_share *share, uint64_t bytes)
{
    OWNER_ADD(&share->change, (int64_t)bytes);
    if (UNLIKELY(LOAD(&share->change) > share->batch))
        level_report(share);
}

ALWAYS_INLINE void level_fall(struct level_share *share, uint64_t bytes)
{
    OWNER_ADD(&share->change, -(int64_t)bytes);
    if (UNLIKELY(LOAD(&share->change) < -share->batch))
        level_report(share);
}

/* Exact, if no thread is allocating. */
int64_t level_now(void);

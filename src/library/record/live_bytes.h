/* The heap's live bytes, followed closely enough to tell when they peak. For hooks.
 *
 * A peak is declared each time the total passes the last peak by 1/256. Threads report their
 * changes in batches that add up to 1/512 of it, so the last peak declared is within 1% of the true
 * one. */
#pragma once

#include "common/base/compiler.h"

/* One thread's part of the total, which is in the ledger's header. */
struct live_bytes_share {
    _Atomic int64_t change; /* not yet reported */
    int64_t batch;          /* a larger change is reported */
    _Atomic uint32_t round; /* the one that its thread records for */
};

/* Call it for each new ledger. */
void live_bytes_init(void);

/* Moves a thread on to the header's round. */
void live_bytes_enter_round(struct live_bytes_share *share, uint32_t round);

void live_bytes_report(struct live_bytes_share *share);

/* Call once the block is in the table. */
ALWAYS_INLINE void live_bytes_rise(struct live_bytes_share *share, uint64_t bytes)
{
    OWNER_ADD(&share->change, (int64_t)bytes);
    if (UNLIKELY(LOAD(&share->change) > share->batch))
        live_bytes_report(share);
}

ALWAYS_INLINE void live_bytes_fall(struct live_bytes_share *share, uint64_t bytes)
{
    OWNER_ADD(&share->change, -(int64_t)bytes);
    if (UNLIKELY(LOAD(&share->change) < -share->batch))
        live_bytes_report(share);
}

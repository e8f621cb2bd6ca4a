/* Starts, stops and resumes a host's recording. For the host and for its dumper, on any thread.
 *
 * A start erases no record, as other threads may be in the middle of a change. Instead it begins a
 * round, which is known by its first epoch. Threads make new sites for it, and readers skip the
 * sites and cells of earlier rounds. */
#pragma once

#include "common/ledger/format.h"

static inline void recording_stop(struct ledger_header *header)
{
    if (atomic_exchange(&header->paused, 1) == 0)
        atomic_fetch_add(&header->pauses, 1);
}

static inline void recording_start(struct ledger_header *header)
{
    atomic_store(&header->paused, 1);
    for (size_t cause = 0; cause < LOSS_ROOM; cause++)
        STORE(&header->losses[cause], 0);
    for (size_t cause = 0; cause < QUEUE_LOSSES; cause++)
        STORE(&header->queue.losses[cause], 0);
    STORE(&header->pauses, 0);
    STORE(&header->overflows, 0);
    STORE(&header->round_started, os_now(CLOCK_REALTIME));
    uint32_t round = atomic_fetch_add(&header->epoch, 2) + 2;
    for (uint32_t last = LOAD(&header->round);
         last < round && !atomic_compare_exchange_weak(&header->round, &last, round);)
        continue;
    atomic_fetch_add(&header->refresh_count, 1);
    atomic_store(&header->dormant, 0);
    atomic_store(&header->paused, 0);
    ledger_wake_dumper(header);
}

static inline void recording_resume(struct ledger_header *header)
{
    if (atomic_load(&header->dormant))
        recording_start(header);
    atomic_store(&header->paused, 0);
    atomic_fetch_add(&header->refresh_count, 1);
}

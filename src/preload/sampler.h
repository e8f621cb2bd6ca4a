/* Chooses the allocations to record. For hooks.
 *
 * Each thread counts down the bytes to its next sample. Where every block is recorded the countdown
 * stays at 0, and where none is it never runs out. */
#pragma once

#include "preload/host.h"

/* Counts an allocation down. False: it is not to be recorded. */
ALWAYS_INLINE bool sampler_is_due(size_t size)
{
    /* The countdown is left alone when it runs out, as a signal handler may allocate before the
     * next is set. */
    uint64_t left;
    if (__builtin_sub_overflow(local.countdown, size + 1, &left))
        return true;
    local.countdown = left;
    return false;
}

/* Follows every allocation that was due, unless `gate.exact`. Sets the next countdown, and returns
 * whether to record this one after all. */
bool sampler_confirm(size_t size);

/* Drops the countdown that a forked child shares with its parent. */
void sampler_after_fork(void);

/* Chooses the allocations to record. For hooks.
 *
 * Each thread counts down the bytes to its next sample. Where every block is recorded the countdown
 * stays at 0, and in a process that is not profiled it never runs out. */
#pragma once

#include "library/record/host.h"

/* Counts an allocation down. False: it is not to be recorded. */
ALWAYS_INLINE bool sampler_is_due(size_t size)
{
    if (LIKELY(cpu_count_down(&local.countdown, size)))
        return false;
    /* An offset needs no test for NULL in the wiped gate of a forked child. */
    return *(const uint8_t *)((uintptr_t)&gate.to_paused + (uintptr_t)gate.to_paused) == 0;
}

/* Follows every allocation that was due, unless `gate.exact`. Sets the next countdown, and returns
 * whether to record this one after all. */
bool sampler_confirm(size_t size);

/* Readies the gate for its new header. */
void sampler_init(void);

/* Drops the countdown that a forked child shares with its parent. */
void sampler_after_fork(void);

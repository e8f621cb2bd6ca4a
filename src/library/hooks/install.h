/* Puts in the hooks that are not exported, by redirecting symbols in the loaded images. That is
 * only safe before the host has threads. Never allocates. */
#pragma once

#include "library/record/hook_guard.h"
#include "library/record/record.h"

/* Starts the process if need be, and hooks the allocator's further entry points once. */
COLD void hooks_start_now(void);

/* Call it from each hook that may be the first to record. */
ALWAYS_INLINE void hooks_start(void)
{
    if (UNLIKELY(!hook_guard_is_started()))
        hooks_start_now();
}

/* Counts an allocation down, and records it if it is due. Returns `block`, which may be NULL. */
ALWAYS_INLINE void *hooks_record_if_due(void *block, size_t size, struct registers caller)
{
    if (block == NULL || !sampler_is_due(size))
        return block;
    hooks_start();
    return record_allocation(block, size, caller);
}

/* Hooks the functions of glibc that the chosen events of time need. */
void hooks_install_for_time(void);

/* Starts the profile of a process: at its first allocation, in our constructor, or after a fork,
 * whichever comes first. */
#pragma once

#include "library/record/hook_guard.h"

/* The slow path of process_start. */
COLD void process_start_now(void);

/* Starts this process unless it has started, or the calling thread is inside a hook. Never
 * allocates; keeps errno. */
ALWAYS_INLINE void process_start(void)
{
    if (UNLIKELY(!hook_guard_is_started()))
        process_start_now();
}

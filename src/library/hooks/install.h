/* Puts in the hooks that are not exported, by redirecting symbols in the loaded images. That is
 * only safe before the host has threads, or for a library that has yet to run. Never allocates. */
#pragma once

#include "library/process/start.h"

/* Starts the process if need be, and hooks the allocator's further entry points once. */
COLD void hooks_start_now(void);

/* Call it from each exported entry point that may be the first to record. */
ALWAYS_INLINE void hooks_start(void)
{
    if (UNLIKELY(!hook_guard_is_started()))
        hooks_start_now();
}

/* Under `check`, hooks the functions of glibc that start programs. */
void hooks_install_for_check(void);

/* Hooks the functions of glibc that the chosen events of time need. */
void hooks_install_for_time(void);

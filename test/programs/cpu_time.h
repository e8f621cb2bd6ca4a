/* Keeps a thread busy for an amount of CPU time, in a way that a CPU timer can sample. */
#pragma once

#include <time.h>

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Repeats the statement that follows. It seldom reads the CPU clock: on a busy machine that call
 * ends the thread's time slice, so the thread would be running at few of the kernel's ticks, which
 * are when CPU timers fire. */
#define FOR_CPU_SECONDS(seconds)                                                                   \
    for (double left = (seconds), end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + left; left > 0;      \
         left = end - seconds_on(CLOCK_THREAD_CPUTIME_ID))                                         \
        for (double pause = seconds_on(CLOCK_MONOTONIC) + left;                                    \
             seconds_on(CLOCK_MONOTONIC) < pause;)

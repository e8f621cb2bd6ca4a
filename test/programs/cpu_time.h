/* Keeps a thread busy for an amount of CPU time, in a way that a CPU timer can sample. */
#pragma once

#include <stdbool.h>
#include <time.h>

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct cpu_budget {
    double end;        /* on the thread's CPU clock */
    double next_check; /* on the monotonic clock */
};

/* It seldom reads the CPU clock. On a busy machine that call ends the thread's time slice, so the
 * thread would be running at few of the kernel's ticks, which are when CPU timers fire. */
static inline bool cpu_budget_remains(struct cpu_budget *budget)
{
    double now = seconds_on(CLOCK_MONOTONIC);
    if (now >= budget->next_check)
        budget->next_check = now + budget->end - seconds_on(CLOCK_THREAD_CPUTIME_ID);
    return now < budget->next_check;
}

/* Repeats the statement that follows. */
#define FOR_CPU_SECONDS(seconds)                                                                   \
    for (struct cpu_budget budget = {seconds_on(CLOCK_THREAD_CPUTIME_ID) + (seconds), 0};          \
         cpu_budget_remains(&budget);)

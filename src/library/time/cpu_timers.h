/* A CPU timer and a signal stack for each thread, or else one timer for the process. For any
 * thread; never calls malloc. As in threads.h, a new thread takes over the record of one that has
 * ended. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct clocked {
    uint32_t id; /* the kernel's; 0: spare */
    uint32_t index;
    int timer;             /* negative: none */
    uint32_t labels;       /* the set whose text the queue has */
    uintptr_t stack_floor; /* its own stack, or zeros */
    uintptr_t stack_top;
    uint64_t cpu_time; /* at its last sample, under the process's timer */
    char *signal_stack;
};

/* Gives the calling thread its record, as `local.clocked`. */
void clocks_adopt_thread(void);

/* Installs the handler and starts the timers. False if the host has an action of its own for
 * SIGPROF. */
bool clocks_start(void (*handler)(int, siginfo_t *, void *));

/* Puts the previous action back, with no signal of ours left pending. If `for_good`, they never
 * start again. */
void clocks_stop(bool for_good);

/* Whether our handler is installed in this process; then the action that the host would see. */
bool clocks_are_running(void);
struct sigaction clocks_previous_action(void);

bool clocks_is_ours(const siginfo_t *signal);

/* The process's timer would outlive an exec, and kill the new program. */
void clocks_hold(bool held);

/* Undoes mlockall for the records and the signal stacks. */
void clocks_unlock_memory(void);

void clocks_before_fork(void);
void clocks_after_fork_in_parent(void);

/* Finds out whether a host's thread runs or sleeps, and where it sleeps, without waking it. For the
 * collector's thread. */
#pragma once

#include "command/time/remote_unwind.h"

enum thread_activity { ACTIVITY_GONE, ACTIVITY_RUNNING, ACTIVITY_ASLEEP };

/* Zero it before the first update. */
struct thread_state {
    enum thread_activity activity;
    struct unwound_stack stack; /* if it is asleep; UNKNOWN_STACK if we may not read it */
    bool is_new_stack;          /* the thread has run since the update before */
    uint64_t progress;          /* see tasks_progress */
    char name[QUEUE_NAME_SIZE];
};

void thread_state_update(struct thread_state *state, struct remote_unwinder *unwinder, pid_t pid,
                         pid_t id);

/* What one of a host's threads is doing, seen through /proc. The thread notices nothing. */
#pragma once

#include "command/time/remote_unwind.h"

enum glance_state { GLANCE_GONE, GLANCE_RUNNING, GLANCE_ASLEEP };

/* Zeroed before the first. */
struct glance {
    enum glance_state state;
    struct walk_result stack; /* of a thread that is asleep; ROOT_UNKNOWN if we may not read it */
    bool is_new;              /* the stack was walked this time */
    uint64_t progress;        /* changes when the thread has run */
    char name[QUEUE_NAME_SIZE];
};

void glance_again(struct glance *glance, struct walker *walker, pid_t pid, pid_t thread);

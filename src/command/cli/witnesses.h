/* Tells whom else a signal to this process was sent to, which the kernel does not say. Two further
 * processes, the witnesses, stand by with their signals blocked, and are asked whether they have
 * had the same one. One is inside this process's group, and the other outside. */
#pragma once

#include <signal.h>

struct witness {
    pid_t pid; /* negative if it could not be started */
    int socket;
};

struct witnesses {
    struct witness inside, outside;
};

enum audience {
    SENT_TO_US,
    SENT_TO_GROUP,
    SENT_TO_ALL, /* to each process in turn, as a service manager does */
};

/* Call it with the signals blocked. */
struct witnesses witnesses_start(void);

/* Call it once for each signal that this process takes. It may wait for 50 ms. */
enum audience witnesses_ask(const struct witnesses *witnesses, const siginfo_t *signal);

void witnesses_end(const struct witnesses *witnesses);

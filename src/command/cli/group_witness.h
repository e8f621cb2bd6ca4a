/* Tells a signal that was sent to this process's whole group from one that was sent to it alone.
 * The kernel does not say which it was. So a further process, the witness, stands in the group with
 * its signals blocked, and is asked whether it has had the same one. */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct group_witness {
    pid_t pid; /* negative if it could not be started */
    int socket;
};

/* Call it with the signals blocked. */
struct group_witness group_witness_start(void);

/* Call it once for each signal that this process takes. */
bool group_witness_has_had(const struct group_witness *witness, const siginfo_t *signal);

void group_witness_end(const struct group_witness *witness);

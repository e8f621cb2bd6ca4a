/* How a host and the thread that serves it learn of each other's end, and how the thread speaks to
 * the user. */
#pragma once

#include "common/ledger/format.h"

#include <linux/futex.h>
#include <pthread.h>

struct liveness {
    struct ledger_header *header;
    int ledger;
    _Atomic bool host_ended; /* it has exited, been killed, or executed another program */
    pthread_t watcher;
    struct robust_list_head robust;
    struct robust_list entry;
    void *own_robust; /* glibc's, to be put back */
};

/* For the serving thread. `ledger` must not share the host's lock. Returns 0 or a negative error.
 */
int liveness_begin(struct liveness *liveness, struct ledger_header *header, int ledger);

/* Lets the host go on from its exit wait, then waits until it has ended. */
void liveness_end(struct liveness *liveness);

/* Tells a host that it will not be served, so that it need not wait. */
void liveness_refuse(struct ledger_header *header);

/* Has the host print this at its next allocation, or at exit. For any thread. */
void liveness_tell(struct ledger_header *header, const char *notice);

/* How a host and its host thread in the dumper each learn that the other is gone. */
#pragma once

#include "common/ledger/format.h"

#include <linux/futex.h>
#include <pthread.h>

struct liveness {
    struct ledger_header *header;
    int ledger;
    _Atomic bool host_is_gone; /* it has exited, been killed, or executed another program */
    pthread_t waiter;          /* the thread that sets that */
    struct robust_list_head robust_list;
    struct robust_list robust_entry;
    void *glibc_robust_list; /* to be put back */
};

/* For the host thread. `ledger` must not share the host's flock. Returns 0 or a negative error. */
int liveness_begin(struct liveness *liveness, struct ledger_header *header, int ledger);

/* Releases the host from its wait at exit, then waits until it is gone. For the same thread. */
void liveness_end(struct liveness *liveness);

/* Tells a host that it will not be served, so that it does not wait at exit. */
void liveness_refuse(struct ledger_header *header);

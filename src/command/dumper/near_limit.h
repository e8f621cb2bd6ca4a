/* The `near_limit` trigger, which asks for a dump when a host's cgroup is nearly full. One monitor
 * thread polls each cgroup, however many hosts are in it. The functions are for host threads. */
#pragma once

#include "command/proc/cgroup.h"
#include "common/ledger/format.h"

#include <sys/queue.h>
#include <sys/types.h>

/* The state of one host. It starts zeroed. */
struct near_limit {
    struct cgroup_monitor *monitor; /* or NULL */
    LIST_ENTRY(near_limit) link;
    struct ledger_header *header;
    uint64_t due;       /* when to call near_limit_join again, on the monotonic clock */
    _Atomic bool fired; /* the monitor sets it, and the host thread clears it and dumps */
};

/* Joins the monitor of the host's cgroup. It is called from time to time, as a process can be moved
 * to another cgroup. `folder` is the `cgroup` option, or NULL. */
void near_limit_join(struct near_limit *host, struct ledger_header *header, pid_t pid,
                     const char *folder);
void near_limit_leave(struct near_limit *host);

/* The monitor's latest reading, or zeros. */
struct cgroup_use near_limit_use(const struct near_limit *host);

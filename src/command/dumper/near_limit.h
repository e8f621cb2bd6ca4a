/* The `near_limit` trigger, which asks for a dump when a host's cgroup is nearly full. The loop
 * thread polls each cgroup once, however many hosts are in it. The rest is for a host's jobs. */
#pragma once

#include "command/proc/cgroup.h"
#include "common/ledger/format.h"

#include <sys/types.h>

/* The state of one host. Times are on the monotonic clock. */
struct near_limit {
    struct cgroup_monitor *monitor; /* or NULL */
    uint64_t due;                   /* when to call near_limit_join again */
    uint64_t answered;              /* earlier firings need no dump */
};

void near_limit_init(struct near_limit *host);

/* Joins the monitor of the host's cgroup. It is called from time to time, as a process can be moved
 * to another cgroup. `folder` is the `cgroup` option, or NULL. */
void near_limit_join(struct near_limit *host, struct ledger_header *header, pid_t pid,
                     const char *folder);
void near_limit_leave(struct near_limit *host);

/* The monitor's latest reading, or zeros. */
struct cgroup_use near_limit_use(const struct near_limit *host);

/* Whether the host's cgroup has fired since the last call. */
bool near_limit_has_fired(struct near_limit *host);

/* Reads the cgroups that are due, and returns when the next is. Sets `*fired` if any has. */
uint64_t near_limit_poll(bool *fired);

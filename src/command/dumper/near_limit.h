/* The `near_limit` trigger. One thread watches each cgroup, however many hosts are in it. */
#pragma once

#include "command/proc/cgroup.h"
#include "common/ledger/format.h"

#include <sys/types.h>

/* One host's. It starts zeroed, and is for its serving thread. */
struct pressure {
    struct watch *watch;
    struct pressure *next;
    struct ledger_header *header;
    uint64_t due; /* when to follow the host next, on the monotonic clock */
    _Atomic bool alarm;
};

/* Finds the host's cgroup, as it may have moved. `folder` is the `cgroup` option, or NULL. */
void pressure_follow(struct pressure *pressure, struct ledger_header *header, pid_t pid,
                     const char *folder);
void pressure_leave(struct pressure *pressure);

/* The latest reading. */
struct cgroup_use pressure_use(const struct pressure *pressure);

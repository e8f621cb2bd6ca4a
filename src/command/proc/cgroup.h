/* Reads the memory limit and use of a cgroup, of version 1 or 2. It never writes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct cgroup {
    char *folder;
    size_t top; /* the length of the path of its highest ancestor whose limit counts too */
};

/* Finds a process's cgroup. The caller frees the folder. */
bool cgroup_of_process(struct cgroup *cgroup, pid_t pid);

/* The same, from the text of its /proc/PID/cgroup and of our /proc/self/mountinfo. */
bool cgroup_locate(struct cgroup *cgroup, FILE *memberships, FILE *mounts);

struct cgroup_use {
    uint64_t used;  /* without the cache that the kernel would drop before it kills */
    uint64_t limit; /* at which it is throttled or killed, whichever is lower. 0: none */
};

/* Reads the cgroup and its ancestors, and gives the one nearest to its limit. False if none could
 * be read. */
bool cgroup_read(const struct cgroup *cgroup, struct cgroup_use *use);

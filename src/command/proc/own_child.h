/* Starts this same command as a child, in one of its inner roles. For any thread. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct passed_descriptor {
    int ours;
    int theirs;
};

/* The descriptors are passed in the order given, which must be that of `theirs`. The child has no
 * others but the standard three. Returns its id, or a negative error. */
pid_t own_child_start(const char *const *arguments, char *const *environment,
                      const struct passed_descriptor *passed, size_t count);

/* For a child that may need much memory: if that runs out, the kernel ends it and not a host. */
void own_child_yield_to_hosts(void);

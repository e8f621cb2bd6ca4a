/* Finds running hosts by their markers. A fault is a whole message, which the caller frees. */
#pragma once

#include "command/control/remote.h"
#include "command/proc/process.h"

typedef VECTOR(struct remote) remote_list;

/* The process, and with `whole_tree` its descendants as far as they are profiled. The id of
 * `heapledger run` stands for its program. The list is empty after a fault. */
char *finder_find(pid_t pid, bool whole_tree, remote_list *found);

/* Those that are profiled. */
size_t finder_count_descendants(pid_t pid);

/* Returns the fault of a request to one of them, unless it is only that this one has ended and
 * others may not have. */
char *finder_excuse(const remote_list *remotes, size_t index, char *fault);

/* Every host that the caller may look at. */
remote_list finder_all(void);

/* Whether it has ended, or gone on to another program. */
bool finder_has_gone(const struct remote *remote);

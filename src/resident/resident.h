/* Measures where a host's resident memory is. For the thread that serves it. */
#pragma once

#include "ledger/reader.h"
#include "profile/profile.h"

#include <sys/types.h>

/* What is kept from one measurement to the next. It starts zeroed. */
struct resident {
    int unused;
};

/* Call it during a snapshot; `pid` is 0 once the host is dead. Adds comments to the profile.
 * Returns the pinned bytes by site, which the caller frees; or NULL if they cannot be known. */
uint64_t *resident_measure(struct resident *resident, struct reader *reader, pid_t pid,
                           struct profile *profile);

/* Called at each point of the history, outside any snapshot. */
void resident_observe(struct resident *resident, struct reader *reader, pid_t pid);

void resident_free(struct resident *resident);

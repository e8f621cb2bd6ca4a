/* Measures where a host's resident memory is. For the thread that serves it. */
#pragma once

#include "command/profile/resident_figures.h"
#include "common/ledger/reader.h"

#include <sys/types.h>

/* What is kept from one measurement to the next. It starts zeroed. */
struct resident {
    struct figures figures;
    const char *blindness; /* why not all blocks are known, or NULL */
    uint64_t *pinned;      /* by site, or NULL */
    uint32_t site_count;
    uint32_t round;
    uint64_t time; /* on the monotonic clock; 0 before the first that succeeded */
    uint64_t cost; /* in processor time */
    uint64_t due;  /* of the next observation */
};

/* Call it during a snapshot; `pid` is 0 once the host is dead. Adds comments to the profile.
 * Returns the pinned bytes by site, which the caller frees; or NULL if they cannot be known. */
uint64_t *resident_measure(struct resident *resident, struct reader *reader, pid_t pid,
                           struct profile *profile);

/* Called at each point of the history, outside any snapshot. */
void resident_observe(struct resident *resident, struct reader *reader, pid_t pid);

void resident_free(struct resident *resident);

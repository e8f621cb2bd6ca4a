/* Turns one pass over a ledger into a profile's samples, stacks and locations. */
#pragma once

#include "command/scan/scan.h"
#include "command/snapshot/host_model.h"
#include "command/snapshot/pool_overlap.h"

enum {
    ALLOC_OBJECTS,
    ALLOC_SPACE,
    INUSE_OBJECTS,
    INUSE_SPACE,
    PEAK_SPACE,
    TEMP_OBJECTS,
    MAPPED_SPACE,
    PINNED_SPACE
};

/* What else has been found out during this snapshot. The first two may be NULL. */
struct snapshot_notes {
    const struct scan_result *scan;
    const uint64_t *pinned; /* by site */
    const struct pool_overlap *overlap;
};

/* Fills a profile that has only its time and some comments. The reader's snapshot must have begun.
 */
void snapshot_take(struct host_model *model, struct snapshot_notes notes, struct profile *profile);

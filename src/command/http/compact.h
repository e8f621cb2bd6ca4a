/* Copies profiles in the shape that Go serves: its four sample types, one sample for each stack and
 * set of labels, and nothing that no sample needs. */
#pragma once

#include "command/profile/profile.h"

enum { GO_ALLOC_OBJECTS, GO_ALLOC_SPACE, GO_INUSE_OBJECTS, GO_INUSE_SPACE, GO_TYPES };

/* The caller sets `into`, which must have no samples or code yet, and zeroes the rest. */
struct compactor {
    struct profile *into;
    struct interner mappings;
    struct interner locations;
    struct map stacks;
    struct map samples;
};

struct compact_options {
    size_t first_column; /* where in `into` the four values are added */
    bool only_lasting;   /* drops the labels that can change during a block's life */
    const char *process; /* a `process` label for each sample, or NULL */
};

/* Adds Go's four sample types. */
void compact_add_types(struct profile *profile);

/* These two return NULL, or the cause of failure, which the caller frees. Both copy the time
 * and the period, and the second also the facts. */
char *compact_add(struct compactor *compactor, const struct profile *from,
                  struct compact_options options);
char *compact_profile(struct profile *into, const struct profile *from);

void compact_free(struct compactor *compactor);

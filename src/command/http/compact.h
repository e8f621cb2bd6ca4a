/* Copies profiles in the shape that Go serves: its four sample types, one sample for each stack and
 * set of labels, and nothing that no sample needs. */
#pragma once

#include "command/profile/profile.h"

enum { GO_ALLOC_OBJECTS, GO_ALLOC_SPACE, GO_INUSE_OBJECTS, GO_INUSE_SPACE, GO_TYPES };

struct compact_source {
    const struct profile *profile;
    const char *process; /* a `process` label for each sample, or NULL */
};

/* Both fill an empty profile, and return NULL or the cause of failure, which the caller frees. */

/* Each source gets four columns of its own, and the last gives the time and the period. If there
 * are several, the labels that can change during a block's life are dropped. */
char *compact_side_by_side(struct profile *into, const struct compact_source *sources,
                           size_t count);

/* Copies the facts too. */
char *compact_profile(struct profile *into, const struct profile *from);

/* The profiles of one moment: one for each of some events. */
#pragma once

#include "base/options.h"
#include "profile/profile.h"

/* Zeroed memory is an empty one. */
struct bundle {
    unsigned events;
    struct profile profiles[EVENT_COUNT]; /* by the number of their bit */
};

static inline struct profile *bundle_profile(struct bundle *bundle, unsigned event)
{
    return &bundle->profiles[__builtin_ctz(event)];
}

static inline void bundle_free(struct bundle *bundle)
{
    for (size_t i = 0; i < EVENT_COUNT; i++)
        profile_free(&bundle->profiles[i]);
}

/* The profiles of one host at one moment: one for each event (heap, cpu, ...) asked for. */
#pragma once

#include "command/profile/profile.h"
#include "common/base/options.h"

/* Zeroed memory is an empty one. */
struct profile_set {
    unsigned events;                      /* bits of enum event_bit */
    struct profile profiles[EVENT_COUNT]; /* by the position of their event's bit */
};

static inline struct profile *profile_set_get(struct profile_set *set, unsigned event)
{
    return &set->profiles[__builtin_ctz(event)];
}

static inline void profile_set_free(struct profile_set *set)
{
    for (size_t i = 0; i < EVENT_COUNT; i++)
        profile_free(&set->profiles[i]);
}

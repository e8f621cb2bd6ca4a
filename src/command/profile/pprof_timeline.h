/* A profile's events, to and from their protobuf message. */
#pragma once

#include "command/profile/profile.h"
#include "profile.pb-c.h"

void pprof_timeline_pack(const struct profile *profile, Pprof__Timeline *timeline);
void pprof_timeline_free(Pprof__Timeline *timeline);

/* Whether its lists have matching lengths, and every index in them is in range. */
bool pprof_timeline_is_valid(const Pprof__Timeline *timeline);

/* Adds the events of a valid timeline, whose threads the caller has added. `stacks` gives the
 * profile's stack for each node; nodes count from 1, and 0 is the empty stack. */
void pprof_timeline_unpack(const Pprof__Timeline *timeline, const uint32_t *stacks,
                           struct profile *profile);

/* A profile's events, to and from their protobuf message. */
#pragma once

#include "command/profile/profile.h"
#include "profile.pb-c.h"

void pprof_timeline_pack(const struct profile *profile, Pprof__Timeline *timeline);
void pprof_timeline_free(Pprof__Timeline *timeline);

/* Whether its lists agree, and name only what is there. */
bool pprof_timeline_is_sound(const Pprof__Timeline *timeline);

/* Adds the events of a sound one, once its threads are added. `stacks` is by node, from 0 for none.
 */
void pprof_timeline_unpack(const Pprof__Timeline *timeline, const uint32_t *stacks,
                           struct profile *profile);

/* Makes the regular expression that has pprof blame the same functions as our reports. */
#pragma once

#include "command/profile/profile.h"

/* The caller frees it. Sets `*is_outdated` if packed samples were blamed on a function that later
 * ones show to belong to an allocator. Only the unpacked profile then gives the right expression.
 */
char *drop_frames_of(const struct profile *profile, bool *is_outdated);

/* Adds what the profile's samples show. The packed ones are not among them. */
void drop_frames_gather(const struct profile *profile, struct drop_evidence *evidence);

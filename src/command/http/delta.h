/* The change between two moments, as Go answers ?seconds=N. Live figures may be negative, and
 * allocation figures never are. A warning names whatever makes them incomplete. */
#pragma once

#include "command/profile/profile.h"

/* Fills an empty profile. Returns NULL, or the cause of failure, which the caller frees. */
char *delta_between(struct profile *into, const struct profile *before, const struct profile *now);

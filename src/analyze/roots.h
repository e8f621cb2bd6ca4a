/* Roots by function name: the `roots` option. */
#pragma once

#include "profile/profile.h"

/* Gives the label `root` to the samples under those functions. `choice` is as the user typed it. */
void roots_apply(struct profile *profile, const char *choice);

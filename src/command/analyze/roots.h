/* Applies the option `roots`, which names the functions, such as request handlers, that reports
 * group the samples under. */
#pragma once

#include "command/profile/profile.h"

/* Gives the label `root` to the samples under those functions. `choice` is as the user typed it. */
void roots_apply(struct profile *profile, const char *choice);

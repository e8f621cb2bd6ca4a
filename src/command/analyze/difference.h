/* The difference between two profiles, for `diff`. */
#pragma once

#include "command/profile/profile.h"

/* Fills a new profile with the samples of `new`, and with those of `old` negated and labelled
 * MERGE_BASE_LABEL. The names go into its facts. Returns false if they share no sample type. */
bool difference_make(struct profile *change, const struct profile *old, const char *old_name,
                     const struct profile *new, const char *new_name);

/* Whether both are of the same builds, so that their line numbers can be compared. */
bool difference_has_same_builds(const struct profile *old, const struct profile *new);

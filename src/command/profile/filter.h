/* Drops samples from a profile. Its history goes too, as that would no longer add up. */
#pragma once

#include "command/profile/profile.h"

#include <regex.h>

/* Keeps the stacks with a function, file or module that matches, or else those with none. */
void filter_by_frame(struct profile *profile, const regex_t *pattern, bool keep_matches);

/* Keeps the samples with this label. For a number, `value` is a size or a range LOW:HIGH in which
 * either end may be left out, and sample types that never have the label are dropped. Returns false
 * if it is neither. */
bool filter_by_label(struct profile *profile, const char *key, const char *value);

bool filter_knows_label(const struct profile *profile, const char *key);

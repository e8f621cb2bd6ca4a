/* Drops samples from a profile. Its history goes too, as that would no longer add up. */
#pragma once

#include "command/profile/profile.h"

#include <regex.h>

/* Keeps the stacks with a function, file or module that matches, or else those with none. */
void filter_by_frame(struct profile *profile, const regex_t *pattern, bool keep_matches);

/* Keeps the samples with this label. For a numeric label, `value` is a number or a range LOW:HIGH
 * in which either end may be left out, and the result is false if it is neither. For a label that
 * only live blocks have, the sample types that never have it are dropped. */
bool filter_by_label(struct profile *profile, const char *key, const char *value);

bool filter_knows_label(const struct profile *profile, const char *key);

/* Whether the label is a verdict on a live block, which can change from one profile to the next. */
bool filter_is_verdict(const char *key);

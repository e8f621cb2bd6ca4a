/* Checks the relations that always hold between the figures of one of our profiles. */
#pragma once

#include "command/profile/profile.h"

/* Returns NULL, or the first fault, which the caller frees. Others' profiles, and differences,
 * pass. */
char *consistency_check(const struct profile *profile);

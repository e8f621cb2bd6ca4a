/* Checks the relations that always hold between the figures of one of our profiles. */
#pragma once

#include "command/profile/profile.h"

/* Returns NULL, or a message about the first that is broken, which the caller frees. Other tools'
 * profiles pass unchecked, as do merged and filtered ones and differences. */
char *consistency_check(const struct profile *profile);

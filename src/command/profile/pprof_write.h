/* Writes a profile as gzipped pprof. */
#pragma once

#include "command/profile/profile.h"

/* Returns 0 or a negative error. */
int pprof_write(const struct profile *profile, int fd);

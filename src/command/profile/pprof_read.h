/* Reads any pprof file, gzipped or plain. The file is untrusted. */
#pragma once

#include "command/profile/profile.h"

/* Each initializes the profile, which must be freed even after a failure. They return NULL, or the
 * cause of failure, which is a constant string. */
const char *pprof_read(const char *path, struct profile *profile);
const char *pprof_read_from(int fd, struct profile *profile);

/* Reads any pprof file, gzipped or plain. The file is untrusted. */
#pragma once

#include "command/profile/profile.h"

/* Fills a new profile. Returns NULL, or the cause of failure; either way the profile must be freed.
 */
const char *pprof_read(const char *path, struct profile *profile);
const char *pprof_read_from(int fd, struct profile *profile);

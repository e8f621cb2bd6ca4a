/* Writes a profile as gzipped pprof. */
#pragma once

#include "command/profile/gzip.h"
#include "command/profile/profile.h"

/* The bytes of the file. The caller frees `at`. */
byte_list pprof_encode(const struct profile *profile);

/* Returns 0 or a negative error. */
int pprof_write(const struct profile *profile, int fd);

/* Writes a profile as gzipped pprof. */
#pragma once

#include "command/profile/gzip.h"
#include "command/profile/profile.h"

/* The bytes of the file, for a profile without packed samples. The caller frees `at`. */
byte_list pprof_encode(const struct profile *profile);

/* These return 0 or a negative error. The comment goes into the first gzip header. */
int pprof_write(const struct profile *profile, int fd);
int pprof_write_with_comment(const struct profile *profile, int fd, const char *comment);

/* Makes a copy in which no sample is packed, by writing the profile and reading it. `whole` must be
 * freed even after a failure. */
bool pprof_unpack(const struct profile *profile, struct profile *whole);

/* Reads any pprof file, or a heap file of gperftools or jemalloc, gzipped or plain. The file is
 * untrusted. */
#pragma once

#include "command/profile/profile.h"

/* Each initializes the profile, which must be freed even after a failure. They return NULL, or the
 * cause of failure, which is a constant string. */
const char *pprof_read(const char *path, struct profile *profile);
const char *pprof_read_from(int fd, struct profile *profile);

/* A heap file has addresses alone. This calls `name`, unless it is NULL, for each of its mappings
 * that has frames and whose path still names the file that was mapped. */
typedef void mapping_namer(struct profile *profile, uint32_t mapping_id);
const char *pprof_read_naming(const char *path, struct profile *profile, mapping_namer *name);

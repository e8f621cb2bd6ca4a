/* Encodes a profile's samples, which are nearly all of a large pprof file. */
#pragma once

#include "command/profile/gzip.h"
#include "command/profile/profile.h"

/* Adds them to `member`. If there are many, other threads compress further members, and all but the
 * last are appended to `file`. Returns the last member, which is still open. */
struct gzip_member *pprof_samples_encode(const struct profile *profile, struct gzip_member *member,
                                         byte_list *file);

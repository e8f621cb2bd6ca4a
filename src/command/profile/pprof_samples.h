/* Encodes a profile's samples, which are nearly all of a large pprof file. */
#pragma once

#include "command/profile/gzip.h"
#include "command/profile/profile.h"

enum { PPROF_MOST_PARTS = 4 };

/* Adds them to `parts[0]` and, if there are many, to further parts that it makes and fills on other
 * threads. Returns the number of parts. */
size_t pprof_samples_encode(const struct profile *profile,
                            struct gzip_part *parts[PPROF_MOST_PARTS]);

/* Encodes a profile's samples, which are nearly all of a large pprof file. */
#pragma once

#include "command/profile/gzip.h"
#include "command/profile/profile.h"

void pprof_samples_encode(const struct profile *profile, struct gzip_member *member);

/* Names the frames of another tool's profile, which has no build ids, from this machine's files. */
#pragma once

#include "command/profile/profile.h"

/* The caller knows that the mapping's path still names the file that was mapped. */
void local_names_add(struct profile *profile, uint32_t mapping_id);

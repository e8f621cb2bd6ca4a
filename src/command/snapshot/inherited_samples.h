/* Adds what a forked process has inherited to its profile, under its ancestors' stacks. */
#pragma once

#include "command/fork/inheritance.h"
#include "command/scan/scan.h"

/* Call it after snapshot_take. `scan` may be NULL. */
void inherited_samples_add(struct inheritance *inheritance, const struct scan_result *scan,
                           struct profile *profile);

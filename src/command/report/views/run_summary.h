/* What `run` prints on standard error once the program has ended. */
#pragma once

#include "command/analyze/highlights.h"
#include "command/source/run_profiles.h"

/* There must be at least one process. */
void run_summary_print(const struct run_profiles *run, struct highlights *highlights);

/* Finds the threads of a host that waits at its exit, with no need to trace them. */
#pragma once

#include "command/proc/tracer.h"
#include "command/scan/space.h"
#include "common/ledger/format.h"

/* Fills an empty list with the threads that park soon. Returns whether those are all. */
bool parked_collect(const struct ledger_header *header, const struct space *space,
                    stopped_threads *threads);

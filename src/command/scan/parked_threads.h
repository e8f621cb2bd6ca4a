/* Collects the threads of a host that is exiting. The library parks them and saves their registers,
 * so they need not be traced. For scan/. */
#pragma once

#include "command/proc/host_memory.h"
#include "command/proc/tracer.h"
#include "common/ledger/format.h"

/* Fills an empty list with the threads that park within two seconds. Returns whether all did. */
bool parked_threads_collect(const struct ledger_header *header, const struct host_memory *memory,
                            stopped_threads *threads);

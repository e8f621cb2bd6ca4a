/* Takes the samples of the event `cpu`, which `wall` needs too. For any thread.
 *
 * The SIGPROF handler only copies the registers and the stack into the queue, and the dumper
 * unwinds them. So it needs no lock and no table, whatever it has interrupted. */
#pragma once

#include "common/ledger/time_queue.h"

/* Whether this process is to take such samples. */
bool cpu_sampler_is_wanted(void);

/* Allows it to start, and starts it. Call it once the hooks that guard SIGPROF are in. */
void cpu_sampler_enable(void);

/* Call the first in each process that has a new ledger, and to go on after the second. */
void cpu_sampler_start(void);
void cpu_sampler_stop(void);

/* Stops for good, leaves SIGPROF to the host, and says why. */
void cpu_sampler_give_up(enum queue_yield cause);

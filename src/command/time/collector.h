/* Turns what a host's threads do into samples with stacks. It has a thread of its own, which drains
 * the host's queue and, for `wall`, polls the host's threads at every tick. The functions here are
 * for the dumper's thread that serves the host. */
#pragma once

#include "command/time/sample.h"

#include <sys/types.h>

struct collector;

/* Returns NULL if it cannot start. `ledger` is the host's, and the caller still owns it. The sink
 * is called under the collector's lock, and gets no samples while the host is paused. */
struct collector *collector_start(int ledger, pid_t pid, time_sink *sink, void *argument);

/* The descriptor of the ledger that holds the samples' stacks: see stack_table.h. */
int collector_ledger(const struct collector *collector);

/* Returns once all that happened before the call has gone to the sink. */
void collector_flush(struct collector *collector);

/* The count since recording was last started. */
uint64_t collector_losses(struct collector *collector, enum time_loss cause);

void collector_stop(struct collector *collector);

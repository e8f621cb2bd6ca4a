/* Turns what a host's threads do into samples with stacks. It has a thread of its own, which drains
 * the host's queue and, for `wall`, looks at the host's threads at every tick.
 *
 * The stacks are contexts of a ledger of its own, which it fills as a host would: so they are read
 * and named like any others. */
#pragma once

#include "command/time/sample.h"

#include <sys/types.h>

struct collector;

/* `ledger` is the host's, and stays the caller's. NULL if it cannot start. It gives no samples for
 * the time in which the host is paused. The sink is called under the timekeeper's lock. */
struct collector *collector_start(int ledger, pid_t pid, time_sink *sink, void *argument);

/* The descriptor of its own ledger, for a reader. */
int collector_ledger(const struct collector *collector);

/* Returns once all that happened before the call has gone to the sink. */
void collector_flush(struct collector *collector);

/* Since the header's round began. */
uint64_t collector_losses(struct collector *collector, enum time_loss cause);

void collector_stop(struct collector *collector);

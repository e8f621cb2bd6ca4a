/* Runs a poller in a thread, so that a slow load never holds up the keyboard. As a load may be
 * stuck, the thread is never joined, so the poller must last until the process ends. For top.c. */
#pragma once

#include "command/top/poller.h"

struct loader;

/* Returns 0 or a negative error. */
int loader_start(struct poller *poller, struct loader **result);

/* Readable when a load has finished that has not been collected. */
int loader_descriptor(const struct loader *loader);

/* Merges the finished loads into `state`. Returns whether there were any. */
bool loader_collect(struct loader *loader, struct poller_state *state);

void loader_pause(struct loader *loader, bool paused);

/* For how many nanoseconds the current load has run; 0 between loads. */
uint64_t loader_busy_time(struct loader *loader);

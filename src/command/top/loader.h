/* Runs a watch in a thread, so that a slow load never holds up the keyboard. As a load may be
 * stuck, the thread is never joined: it and its watch must last until the process ends. */
#pragma once

#include "command/top/watch.h"

struct loader;

/* Returns 0 or a negative error. */
int loader_start(struct watch *watch, struct loader **result);

/* Readable when there is news. */
int loader_descriptor(const struct loader *loader);

/* Merges what has come into `news`. Returns whether anything had. */
bool loader_collect(struct loader *loader, struct news *news);

void loader_pause(struct loader *loader, bool paused);

/* For how many nanoseconds the present load has run; 0 between loads. */
uint64_t loader_busy_time(struct loader *loader);

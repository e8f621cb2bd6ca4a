/* Loads profiles from a feed repeatedly, and sleeps so that loading takes at most a fifth of the
 * time. For top/ only, and for one thread at a time. */
#pragma once

#include "command/source/feed.h"
#include "command/top/reading.h"

/* What the loads so far have shown. Zeroed memory is an empty one. */
struct poller_state {
    struct top_reading *reading; /* the latest, or NULL */
    char *error;                 /* why the last load failed, or NULL */
    bool ended;
};

/* Moves `later` into `state`, which keeps its reading if there is no newer one. */
void poller_merge(struct poller_state *state, struct poller_state *later);

struct poller {
    struct feed feed;
    struct site_tracker tracker;
    uint64_t delay;
    int process;           /* a pidfd if the source is a process, or else -1 */
    uint64_t durations[2]; /* of the last two loads */
};

/* Makes the first load, which gives a reading or an error. */
struct poller_state poller_begin(struct poller *poller, struct feed feed,
                                 const struct blame_options *blame, uint64_t delay);

void poller_sleep(const struct poller *poller);
struct poller_state poller_load(struct poller *poller);

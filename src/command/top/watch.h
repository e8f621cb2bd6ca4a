/* Loads a feed again and again, at a pace that leaves it alone for four fifths of the time. */
#pragma once

#include "command/source/feed.h"
#include "command/top/reading.h"

/* What is known of the host. Zeroed memory is nothing. */
struct news {
    struct reading *reading; /* the latest */
    char *fault;             /* why the last load failed, or NULL */
    bool ended;
};

/* Moves `later` into `news`, which keeps its reading if there is no newer one. */
void watch_merge_news(struct news *news, struct news *later);

struct watch {
    struct feed feed;
    struct meter meter;
    uint64_t delay;
    int process;      /* a pidfd if the source is a process, or else -1 */
    uint64_t took[2]; /* the last two loads */
};

/* Makes the first load, which gives a reading or a fault. */
struct news watch_begin(struct watch *watch, struct feed feed, const struct blame_options *blame,
                        uint64_t delay);

void watch_rest(const struct watch *watch);
struct news watch_load(struct watch *watch);

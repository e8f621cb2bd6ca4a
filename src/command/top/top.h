/* The `top` command: a live view of a feed, on the screen or printed. cli/ may call it once. */
#pragma once

#include "command/top/print.h"

struct top_options {
    struct blame_options blame;
    uint64_t delay;
    enum top_measure sort;
    /* NULL for the screen. `frames` and `sites` apply only to printing. */
    void (*print)(FILE *output, const struct poller_state *state, const site_list *rows,
                  size_t max);
    uint64_t frames; /* 0 for no limit */
    uint64_t sites;
};

/* Returns NULL, or the cause of failure, which the caller frees. A thread may go on using the feed
 * and the options until the process ends. */
char *top_show(struct feed feed, const struct top_options *options);

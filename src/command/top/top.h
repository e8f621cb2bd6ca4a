/* The live view of a feed: on the screen, or as printed frames. Once in a process. */
#pragma once

#include "command/top/print.h"

struct top_options {
    struct blame_options blame;
    uint64_t delay;
    enum measure sort;
    /* NULL for the screen. The two below are for printing. */
    void (*print)(FILE *output, const struct news *news, const site_list *rows, size_t most);
    uint64_t frames; /* 0 for no limit */
    uint64_t sites;
};

/* Returns NULL, or the cause of failure, which the caller frees. A thread may go on using the feed
 * and the options until the process ends. */
char *top_show(struct feed feed, const struct top_options *options);

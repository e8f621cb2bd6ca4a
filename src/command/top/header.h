/* The lines above the table, for the screen and for printed frames. For top/ only. */
#pragma once

#include "command/top/poller.h"

enum { HEADER_TOTALS = 2 };

struct top_header {
    char *title;
    char *process; /* its id and age, or empty */
    char *totals[HEADER_TOTALS];
    VECTOR(char *) notices; /* the most urgent first */
};

/* `busy_time` is how long the current load has taken so far. */
struct top_header header_make(const struct poller_state *state, uint64_t busy_time);
void header_free(struct top_header *header);

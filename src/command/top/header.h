/* The words above the table, for the screen and for text. */
#pragma once

#include "command/top/watch.h"

enum { HEADER_TOTALS = 2 };

struct header {
    char *title;
    char *process; /* its id and age, or empty */
    char *totals[HEADER_TOTALS];
    VECTOR(char *) notices; /* the most pressing first */
};

/* `busy_time` is for how long the next profile has been awaited. */
struct header header_make(const struct news *news, uint64_t busy_time);
void header_free(struct header *header);

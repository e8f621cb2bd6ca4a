/* Reads a text file as people save it: UTF-8 or UTF-16, with or without a byte-order mark, and with
 * any kind of line end. */
#pragma once

#include "util/memory.h"

struct lines {
    char *content;
    VECTOR(char *) list; /* without their outer spaces */
};

/* Returns NULL, or the cause of failure. Either way they must be freed. */
const char *lines_read(const char *path, struct lines *lines);
void lines_free(struct lines *lines);

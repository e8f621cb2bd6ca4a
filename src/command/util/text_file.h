/* Reads a text file as people save it: UTF-8 or UTF-16, with or without a byte-order mark, and with
 * any kind of line end. */
#pragma once

#include "command/util/memory.h"

struct text_file {
    char *content;
    VECTOR(char *) list; /* without their outer spaces */
};

/* Returns NULL, or the cause of failure. Either way they must be freed. */
const char *text_file_read(const char *path, struct text_file *lines);
void text_file_free(struct text_file *lines);

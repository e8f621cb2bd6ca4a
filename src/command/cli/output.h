/* Where a command writes: standard output, or a file that is replaced only by a whole one. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct output {
    FILE *file;
    const char *path; /* NULL: standard output */
    char *temporary;
};

/* `path` may be NULL or "-". Returns false after a complaint. */
bool output_open(struct output *output, const char *path);

/* Whether its folder can be written, for asking before long work. It complains too. */
bool output_can_open(const char *path);

/* `error` is 0 or the negative error of the writer. Returns the exit status. */
int output_close(struct output *output, int error);

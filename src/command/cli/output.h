/* Where a subcommand writes its answer: standard output, or a file. An existing file is replaced
 * only once the new one is whole. */
#pragma once

#include <stdio.h>

struct output {
    FILE *file;
    const char *path; /* NULL for standard output */
    char *temporary;
};

/* A `path` of NULL or "-" means standard output. Exits with a message if it cannot be opened. */
struct output output_open(const char *path);

/* Exits with a message if the path cannot be written, so that long work is not done in vain. */
void output_check(const char *path);

/* `error` is 0, or the writer's negative error. Prints any error, and returns the exit status. */
int output_close(struct output output, int error);

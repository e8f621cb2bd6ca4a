/* The flags that `report` and `diff` share, and the writing of the report that they ask for. Bad
 * usage makes these exit, as in flags.h. */
#pragma once

#include "command/report/formats.h"

struct report_options {
    const struct format *format;
    const char *path;
    const char *type;
    const char *by;
    const char *roots;
    uint64_t top;
    VECTOR(const char *) focus;
    VECTOR(const char *) ignore;
    VECTOR(const char *) tags;
    struct blame_options blame;
    unsigned events; /* those to ask of a folder or a process: see struct sources */
    bool is_diff;    /* the caller sets these two: see struct query */
    bool ignores_lines;
};

/* Leaves optind at the sources. `usage` and `examples` are the command's own parts of the help. */
struct report_options report_options_parse(int argc, char **argv, const char *usage,
                                           const char *examples);

/* Filters the profile and writes the report. Returns the exit status. */
int report_options_write(const struct report_options *options, struct profile *profile);

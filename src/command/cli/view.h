/* The options that `report` and `diff` share, and the work of applying them. */
#pragma once

#include "command/report/formats.h"

struct view {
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
    bool is_diff;
    bool ignores_lines;
};

enum { VIEW_GO_ON = -1 };

/* Reads the flags, and leaves optind at the sources. Returns VIEW_GO_ON or an exit status. */
int view_parse(struct view *view, int argc, char **argv, const char *usage, const char *examples);

/* Filters the profile and writes the report. Returns the exit status. */
int view_show(const struct view *view, struct profile *profile);

void view_free(struct view *view);

/* Those that it wants of a folder or a process. */
unsigned view_events(const struct view *view);

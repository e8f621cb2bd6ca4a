/* A report: a profile, the user's choices, and the formats that write it. */
#pragma once

#include "command/analyze/amount.h"
#include "command/analyze/blame.h"

#include <stdio.h>

#define REPORT_NO_STACK "[no stack]"

struct report {
    struct profile *profile; /* formats may add texts to it */
    struct gauge gauge;
    struct blame blame;
    const char *by; /* a label to group by, or NULL */
    size_t top;
    bool is_diff;
    bool ignores_lines; /* the two sides of a difference are different builds */
    bool colour;
    FILE *output;
};

/* Reports on one sample type. The caller then sets the other choices. */
void report_init(struct report *report, struct profile *profile, int type,
                 const struct blame_options *blame);
void report_free(struct report *report);

/* The program and process, or what else the profile shows. The caller frees it. */
char *report_title(const struct report *report);

/* Whether a reader must see this comment, beyond what the title says. */
bool report_is_notice(const char *comment);

struct format {
    const char *name;
    const char *extension;
    /* Returns 0 or a negative error. Errors of `output` are the caller's to find. */
    int (*write)(struct report *report);
    bool is_binary;
    bool shows_time; /* it needs the profile's events or its history */
};

/* Each is defined in the file of its name. The first is the default. */
// clang-format off
#define FORMAT_LIST(each) \
    each(TEXT) \
    each(TREE) \
    each(COLLAPSED) \
    each(JSON) \
    each(PPROF) \
    each(SVG) \
    each(HTML) \
    each(TRACE) \
    each(JFR)
// clang-format on

#define FORMAT_DECLARE(name) extern const struct format name##_FORMAT;
FORMAT_LIST(FORMAT_DECLARE)

extern const struct format *const FORMATS[];
extern const size_t FORMAT_COUNT;

/* The page for a server, and the data that it keeps fetching from `page.json` beside it. */
int format_live_page(struct report *report);
int format_live_data(struct report *report);

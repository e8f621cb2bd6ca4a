/* A report's lists of sites, stacks, functions and groups. Each is sorted, largest first, and
 * leaves out what adds up to 0. */
#pragma once

#include "command/report/report.h"

struct site {
    text_id function;
    text_id file;
    uint32_t line;
};

/* The line of the caller's own code that a stack is blamed on. */
struct site lists_site_of(struct report *report, uint32_t stack);

/* Equal for sites that the report takes as one. */
uint64_t lists_key_of(const struct report *report, struct site site);

struct entry {
    struct amount amount;
    struct amount cumulative; /* of a function */
    struct site site;         /* a function or a group has only its name here */
    uint32_t stack;           /* one of those that it stands for */
};

struct list {
    VECTOR(struct entry) entries;
};

struct list lists_sites(struct report *report);
struct list lists_stacks(struct report *report);
struct list lists_functions(struct report *report);
/* The samples that lack a label, by the function of their site. */
struct list lists_functions_without(struct report *report, const char *key);

struct list lists_groups(struct report *report);

/* A stack's lines, leaf first, as indices. The caller frees them. */
uint32_t *lists_lines_of(const struct profile *profile, uint32_t stack, size_t *count);
struct site lists_site_at(const struct report *report, uint32_t line);

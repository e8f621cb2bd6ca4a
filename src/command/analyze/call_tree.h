/* The tree of calls with a report's amounts: what the tree, collapsed and SVG formats draw. */
#pragma once

#include "command/analyze/calls.h"
#include "command/report/report.h"

struct flame_node {
    struct amount self;
    struct amount total;
    uint64_t width;       /* the total; in a difference, all growth and shrinkage below, unsigned */
    uint32_t first_child; /* the widest */
    uint32_t next_sibling;
    uint32_t depth;
};

struct flame {
    struct calls calls;
    struct flame_node *nodes; /* by call */
};

/* With `grouped`, the values of the report's `by` label are the outermost frames. */
void flame_build(struct flame *flame, struct report *report, bool grouped);
void flame_free(struct flame *flame);

/* Walks depth first from 0, and gives 0 after the last. It passes over nodes below `narrowest`. */
uint32_t flame_next(const struct flame *flame, uint32_t node, uint64_t narrowest);

static inline const char *flame_name(const struct flame *flame, uint32_t node)
{
    return node == 0 ? "all"
                     : profile_string(flame->calls.profile, flame->calls.list.at[node].name);
}

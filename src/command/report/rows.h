/* A profile cut down to what a page can hold, with every total and every site's figures intact.
 *
 * A stack that is too small keeps its large callers and its site. One frame `[pruned]` stands for
 * what lay between. */
#pragma once

#include "command/analyze/calls.h"
#include "command/analyze/lists.h"

struct row {
    uint32_t call;
    uint32_t site;
    uint32_t labels;
};

struct rows {
    struct calls calls;
    VECTOR(struct site) sites;
    struct map site_numbers;
    VECTOR(struct row) list;
    uint32_t *by_sample;
    size_t stack_count;
    size_t pruned_count;
    double threshold; /* the share of every sample type below which a call is pruned */
};

void rows_build(struct rows *rows, struct report *report);
void rows_free(struct rows *rows);

/* The index in `sites` of the stack's site. */
uint32_t rows_site_of(struct rows *rows, struct report *report, uint32_t stack);

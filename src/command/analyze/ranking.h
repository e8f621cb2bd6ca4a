/* Adds up a query's samples by site, stack, function or label. Each ranking is sorted largest
 * first and leaves out what adds up to 0; the caller frees its `at`. */
#pragma once

#include "command/analyze/query.h"

struct ranking_entry {
    struct amount amount;
    struct amount cumulative; /* of a function, with what it calls */
    struct site site;         /* a function or a group has only its name here */
    uint32_t stack;           /* one of the stacks that were added; it also breaks ties */
};

typedef VECTOR(struct ranking_entry) ranking;

ranking ranking_sites(const struct query *query);
ranking ranking_stacks(const struct query *query);
ranking ranking_functions(const struct query *query);

/* Only the samples that lack the label `key`, by the function of their site. */
ranking ranking_functions_without(const struct query *query, const char *key);

/* By the value of the query's `by` label. */
ranking ranking_groups(const struct query *query);

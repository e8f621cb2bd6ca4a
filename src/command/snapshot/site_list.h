/* The sites of a ledger, with totals that add up even while its host folds some into others. */
#pragma once

#include "command/profile/profile.h"
#include "common/ledger/stack_reader.h"

struct site_list {
    const struct reader *reader;
    VECTOR(struct site_copy) shared; /* in the order of their indices */
    bool is_inexact;                 /* the host never left time to copy them */
    uint32_t next_index;
    size_t next_shared;
};

/* Copies the shared sites. It refreshes the reader, but for its counts of cells and sites, so a
 * site of the list may lie beyond that count. Such a site has no block in a running snapshot. */
void site_list_init(struct site_list *list, struct reader *reader);

/* Gives the next site of the reader's round. Returns false after the last. */
bool site_list_next(struct site_list *list, struct site_copy *site);

/* Says in the profile if stacks were folded, and if the totals may be wrong. */
void site_list_add_facts(const struct site_list *list, struct profile *profile);

void site_list_free(struct site_list *list);

/* Copies stacks from a ledger's tree of contexts into a profile, each once. */
#pragma once

#include "command/symbol/host_code.h"
#include "command/util/numbering.h"
#include "common/ledger/stack_reader.h"

/* The caller sets the first two fields. The reader must not be refreshed once it is in use. */
struct stack_copier {
    const struct host_code *code;
    struct profile *profile;
    struct numbering contexts;
    VECTOR(struct copied_stack) copies; /* of those */
    uint32_t *locations;                /* by frame */
    uint32_t frame_count;
    uint32_t roots[ROOTS_END];
    uint32_t older;
    VECTOR(struct stack_step) path;
};

/* These return the profile's stack. The first is for a stack that cannot have been removed, such as
 * that of a block in a running snapshot. It gives `[unknown]` if the ledger is damaged. */
uint32_t stack_copier_add(struct stack_copier *copier, uint32_t context);

/* This gives `[older stacks]` for a stack that has been removed. */
uint32_t stack_copier_add_if_there(struct stack_copier *copier, struct stack_id stack);

uint32_t stack_copier_add_site(struct stack_copier *copier, const struct site_copy *site);

/* For when the stacks are removed from the profile. Its locations must stay. */
void stack_copier_forget(struct stack_copier *copier);

void stack_copier_free(struct stack_copier *copier);

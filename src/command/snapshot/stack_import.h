/* Copies single stacks (contexts) from a ledger into a profile, as they are needed. Time profiles
 * use this, as they need few of the ledger's stacks. */
#pragma once

#include "command/symbol/host_code.h"

struct stack_import {
    struct host_code *code;
    struct profile *profile;
    struct map by_context;
    struct map by_frame;
    VECTOR(uint32_t) path;
};

/* The profile must have no mappings yet. */
void stack_import_init(struct stack_import *import, struct host_code *code,
                       struct profile *profile);

/* Returns the profile's stack for a context, whose index may come from a damaged ledger. */
uint32_t stack_import_add(struct stack_import *import, uint32_t context);
void stack_import_free(struct stack_import *import);

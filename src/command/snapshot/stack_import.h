/* Copies single contexts of a ledger into a profile, as they are needed. */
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
uint32_t stack_import_add(struct stack_import *import, uint32_t context);
void stack_import_free(struct stack_import *import);

/* Copies single contexts of a ledger into a profile, as they are needed. */
#pragma once

#include "dumper/code.h"

struct import {
    struct code *code;
    struct profile *profile;
    struct map by_context;
    struct map by_frame;
    VECTOR(uint32_t) path;
};

/* The profile must have no mappings yet. */
void import_init(struct import *import, struct code *code, struct profile *profile);
uint32_t import_stack(struct import *import, uint32_t context);
void import_free(struct import *import);

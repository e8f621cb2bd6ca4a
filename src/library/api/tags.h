/* A thread's tags and its root, as the API sets them. */
#pragma once

#include "common/cpu/cpu.h"

/* All are sets of scopes.h. */
struct tags {
    uint32_t pushed;
    uint32_t root;
    uint32_t labels;  /* the two together */
    uint32_t ignored; /* pushes that found no room, and those inside them */
    uint32_t depth;
    uint32_t root_depth;
};

void tags_push(const char *key, const char *value);
void tags_pop(void);
void tags_enter_root(const char *name, struct registers caller);
void tags_leave_root(void);

/* A profile's stacks as a tree of function names, with inlined frames spelt out. Names match across
 * runs, load addresses and rebuilds, where addresses and lines do not. */
#pragma once

#include "command/profile/profile.h"

/* Call 0 is the root. A call's parent has a lower index. */
struct call {
    uint32_t parent;
    text_id name;
};

struct calls {
    const struct profile *profile;
    VECTOR(struct call) list;
    struct map children;
    uint32_t *by_stack;  /* under the root */
    struct map by_start; /* under other calls: by that call and the stack */
    VECTOR(uint32_t) pending;
};

void calls_init(struct calls *calls, const struct profile *profile);
void calls_free(struct calls *calls);

uint32_t calls_child(struct calls *calls, uint32_t parent, text_id name);

/* Hangs the stack below `start`, and returns its leaf. */
uint32_t calls_of_stack(struct calls *calls, uint32_t start, uint32_t stack);

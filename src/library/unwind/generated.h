/* The generated functions that a runtime has reported, by address. For hooks, on any thread. It
 * outlives a fork, which may come in the middle of a change, so each is published by one store. */
#pragma once

#include "common/base/lock.h"

#include <stdbool.h>
#include <stddef.h>

enum { GENERATED_NAME_SIZE = 224 };

struct generated_function {
    struct generated_function *_Atomic next; /* that starts on a page of the same bucket */
    uintptr_t start;
    uint32_t size;
    uint32_t life;   /* of the host, in which `module` holds */
    uint32_t module; /* in the ledger; 0 until it is in a stack */
    char name[GENERATED_NAME_SIZE];
};

/* Zeroed memory is empty. The caller holds the lock of struct modules. */
struct generated {
    struct generated_function *_Atomic *buckets;
    struct generated_function *spare;
    struct generated_function *fresh;
    size_t fresh_count;
    uint32_t largest;
};

/* False when there is no memory. */
bool generated_add(struct generated *generated, uintptr_t start, uint32_t size, const char *name);

/* One that overlaps these addresses, or NULL. */
struct generated_function *generated_find(const struct generated *generated, uintptr_t start,
                                          uintptr_t end);

void generated_remove(struct generated *generated, struct generated_function *function);

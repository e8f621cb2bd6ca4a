/* The functions that a JIT compiler has reported through the API, by address. For hooks, on any
 * thread that holds the lock of struct modules.
 *
 * A forked child inherits the table, perhaps in the middle of another thread's change, so each
 * change is published by a single store. */
#pragma once

#include "common/base/lock.h"

enum { GENERATED_NAME_SIZE = 224 };

struct generated_function {
    struct generated_function *_Atomic next; /* in its bucket, which is chosen by its first page */
    uintptr_t start;
    uint32_t size;
    uint32_t incarnation; /* of the host, in which `module` is valid */
    uint32_t module;      /* in the ledger; 0 until the function is in a stack */
    char name[GENERATED_NAME_SIZE];
};

/* Zeroed memory is an empty table. */
struct generated {
    struct generated_function *_Atomic *buckets;
    struct generated_function *spare; /* a list of removed records */
    struct generated_function *fresh; /* an array of records that were never used */
    size_t fresh_count;
    uint32_t max_size;
};

/* False when there is no memory. */
bool generated_add(struct generated *generated, uintptr_t start, uint32_t size, const char *name);

/* Any function that overlaps the addresses from `start` to before `end`, or NULL. */
struct generated_function *generated_find(const struct generated *generated, uintptr_t start,
                                          uintptr_t end);

void generated_remove(struct generated *generated, struct generated_function *function);

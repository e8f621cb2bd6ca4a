/* Private memory for the library's own tables, straight from the kernel.
 *
 * For hooks, on any thread. The struct survives a fork while the memory reads as zeros, so that a
 * child pays no copying and can unmap it all. */
#pragma once

#include "common/base/budget.h"
#include "common/base/lock.h"

#include <stddef.h>

enum { ARENA_MOST_CHUNKS = 256, ARENA_CLASSES = 48 };

struct arena {
    struct lock lock;
    struct budget *budget;
    char *next;
    size_t left;
    size_t mapped;
    void *spare[ARENA_CLASSES]; /* lists of returned arrays, by the logarithm of their size */
    unsigned chunk_count;
    struct {
        void *start;
        size_t size;
    } chunks[ARENA_MOST_CHUNKS];
};

/* Zeroed memory aligned to a cache line, kept until arena_unmap. NULL when there is none. */
void *arena_take(struct arena *arena, size_t size);

/* The same for an array of 2^bits bytes that will be written all over, and may be returned. */
void *arena_take_array(struct arena *arena, unsigned bits);
void arena_return_array(struct arena *arena, void *array, unsigned bits);

/* Whether a child gets a copy of the memory after all. */
void arena_keep_on_fork(struct arena *arena, bool keep);

void arena_unmap(struct arena *arena);

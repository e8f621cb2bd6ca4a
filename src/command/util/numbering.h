/* Numbers the keys that it is given, from 1, so that vectors can hold what belongs to them. It is
 * for a few of the indices of a large table: its size follows the keys in use, and keys that are
 * neighbours stay neighbours in memory. Zeroed memory is an empty one. */
#pragma once

#include "command/util/memory.h"

struct numbered_key {
    uint32_t key;
    uint32_t next; /* the number of the next key in its bucket, or 0 */
};

struct numbering {
    VECTOR(struct numbered_key) keys; /* by number, less one */
    uint32_t *buckets;
    unsigned bits; /* of the count of buckets */
};

/* The high bits only shift a run of keys, so that keys at a regular distance spread too. */
static inline uint32_t *numbering_bucket(const struct numbering *numbering, uint32_t key)
{
    uint32_t shift = (key >> numbering->bits) * 0x9e3779b1U >> (32 - numbering->bits);
    return &numbering->buckets[(key + shift) & ((1U << numbering->bits) - 1)];
}

/* 0 for an unknown key. */
static inline uint32_t numbering_find(const struct numbering *numbering, uint32_t key)
{
    uint32_t number = numbering->buckets != NULL ? *numbering_bucket(numbering, key) : 0;
    while (number != 0 && numbering->keys.at[number - 1].key != key)
        number = numbering->keys.at[number - 1].next;
    return number;
}

void numbering_grow(struct numbering *numbering);

/* Gives the key the next number, which hides any that it had. */
static inline uint32_t numbering_add(struct numbering *numbering, uint32_t key)
{
    if (UNLIKELY(numbering->keys.count == numbering->keys.capacity))
        numbering_grow(numbering);
    uint32_t *bucket = numbering_bucket(numbering, key);
    numbering->keys.at[numbering->keys.count] = (struct numbered_key){key, *bucket};
    return *bucket = (uint32_t)++numbering->keys.count;
}

/* Forgets the keys, and keeps the memory. */
void numbering_clear(struct numbering *numbering);

/* Leaves it empty. */
void numbering_free(struct numbering *numbering);

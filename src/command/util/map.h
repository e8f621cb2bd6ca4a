/* A hash map from 64-bit keys to 32-bit values that are not 0. Zeroed memory is an empty map. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map {
    struct map_entry *entries;
    size_t capacity;
    size_t count;
};

/* Where the key's value is kept, until the next call. If it holds 0, the caller must fill it. */
uint32_t *map_slot(struct map *map, uint64_t key);

/* 0 for an unknown key. */
uint32_t map_find(const struct map *map, uint64_t key);

void map_free(struct map *map);

static inline uint64_t map_pair(uint32_t first, uint32_t second)
{
    return (uint64_t)first << 32 | second;
}

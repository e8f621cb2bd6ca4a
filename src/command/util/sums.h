/* A sum for each of some indices, such as the sites that hold memory. Zeroed memory has none. */
#pragma once

#include "command/util/numbering.h"

struct sums {
    struct numbering keys;
    VECTOR(uint64_t) values; /* in the order in which the keys came */
};

static inline void sums_add(struct sums *sums, uint32_t key, uint64_t amount)
{
    uint32_t number = numbering_find(&sums->keys, key);
    if (number != 0 && sums->values.count != 0) {
        sums->values.at[number - 1] += amount;
    } else {
        numbering_add(&sums->keys, key);
        *VECTOR_ADD(&sums->values) = amount;
    }
}

static inline uint64_t sums_of(const struct sums *sums, uint32_t key)
{
    uint32_t number = numbering_find(&sums->keys, key);
    return number != 0 ? sums->values.at[number - 1] : 0;
}

/* The key of `values.at[index]`. */
static inline uint32_t sums_key(const struct sums *sums, size_t index)
{
    return sums->keys.keys.at[index].key;
}

/* Leaves it empty. */
static inline void sums_free(struct sums *sums)
{
    numbering_free(&sums->keys);
    free(sums->values.at);
    *sums = (struct sums){0};
}

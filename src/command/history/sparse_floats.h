/* An array of floats in which a zero takes little more than a bit. */
#pragma once

#include "command/util/memory.h"

struct sparse_floats {
    size_t count;   /* any beyond are 0 */
    uint64_t *bits; /* which of them are in `values` */
    uint32_t
        *before; /* for each word of `bits`, and after the last: how many earlier bits are set */
    float *values;
};

static inline size_t sparse_floats_words(size_t count)
{
    return (count + 63) / 64;
}

struct sparse_floats sparse_floats_of(const float *dense, size_t count);

/* Where the float is kept, or NULL for a zero that is not. */
static inline float *sparse_floats_find(const struct sparse_floats *floats, size_t index)
{
    uint64_t word = index < floats->count ? floats->bits[index / 64] : 0;
    uint64_t bit = (uint64_t)1 << index % 64;
    return word & bit ? &floats->values[floats->before[index / 64] +
                                        (uint32_t)__builtin_popcountll(word & (bit - 1))]
                      : NULL;
}

static inline float sparse_floats_at(const struct sparse_floats *floats, size_t index)
{
    const float *value = sparse_floats_find(floats, index);
    return value != NULL ? *value : 0;
}

/* How many `values` there are. */
static inline size_t sparse_floats_kept(const struct sparse_floats *floats)
{
    return floats->before[sparse_floats_words(floats->count)];
}

void sparse_floats_free(struct sparse_floats *floats);

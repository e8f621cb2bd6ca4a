#include "command/history/sparse_floats.h"

struct sparse_floats sparse_floats_of(const float *dense, size_t count)
{
    size_t words = sparse_floats_words(count);
    struct sparse_floats floats = {count, NEW(uint64_t, words), NEW(uint32_t, words + 1), NULL};
    for (size_t i = 0; i < count; i++)
        floats.bits[i / 64] |= (uint64_t)(dense[i] != 0) << i % 64;
    for (size_t i = 0; i < words; i++)
        floats.before[i + 1] = floats.before[i] + (uint32_t)__builtin_popcountll(floats.bits[i]);
    float *next = floats.values = NEW(float, floats.before[words]);
    for (size_t i = 0; i < words; i++)
        for (uint64_t left = floats.bits[i]; left != 0; left &= left - 1)
            *next++ = dense[i * 64 + (size_t)__builtin_ctzll(left)];
    return floats;
}

void sparse_floats_free(struct sparse_floats *floats)
{
    free(floats->bits);
    free(floats->before);
    free(floats->values);
}

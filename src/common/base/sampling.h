/* The arithmetic of sampling. Usable anywhere: it is all in integers, so that a hook needs no libm
 * and leaves the host's floating-point flags alone.
 *
 * Sample points fall on the stream of allocated bytes at random, a mean `period` apart. A block
 * counts one byte more than its size, so that empty blocks can be hit too. One that is hit with
 * probability p stands for 1/p blocks, which makes every total unbiased. */
#pragma once

#include <stdint.h>

enum { WEIGHT_BITS = 16 };
#define WEIGHT_ONE ((uint64_t)1 << WEIGHT_BITS)

/* The bytes up to the next sample point. Any `state` is a valid seed. */
uint64_t sampling_gap(uint64_t *state, uint64_t period);

/* The number of blocks, 1/p, that a sampled block stands for, in units of 1/WEIGHT_ONE. */
uint64_t sampling_weight(uint64_t size, uint64_t period);

/* The sample points form two independent halves, for the sake of the peak (see live_bytes.h). This
 * is the period of each. A block that is all but sure to be sampled is not split: it is in both. */
static inline uint64_t sampling_half_period(uint64_t size, uint64_t period)
{
    return size / 4 >= period ? period : 2 * period;
}

/* The bytes that it stands for. */
static inline uint64_t sampling_space(uint64_t size, uint64_t weight)
{
    return (uint64_t)(((__uint128_t)size * weight + WEIGHT_ONE / 2) >> WEIGHT_BITS);
}

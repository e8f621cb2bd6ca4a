#include "common/base/sampling.h"

#include "common/base/hash.h"

/* These are fixed-point numbers: fractions have 63 bits after the point, and logarithms 40. A block
 * of CERTAIN periods or more counts as always sampled. */
enum { POINT = 63, LOG_POINT = 40, HALVINGS = 8, SERIES_TERMS = 12, CERTAIN = 32 };
#define ONE ((uint64_t)1 << POINT)
#define LN_2 0x58b90bfbe8e7bcd6U

static uint64_t times(uint64_t a, uint64_t b)
{
    return (uint64_t)((__uint128_t)a * b >> POINT);
}

/* -log2(value / 2^64). Each squaring of the mantissa yields one more bit. */
static uint64_t negative_log2(uint64_t value)
{
    unsigned zeros = (unsigned)__builtin_clzll(value);
    uint64_t mantissa = value << zeros;
    uint64_t fraction = 0;
    for (int i = 0; i < LOG_POINT; i++) {
        __uint128_t square = (__uint128_t)mantissa * mantissa;
        unsigned bit = (unsigned)(square >> 127);
        mantissa = (uint64_t)(square >> 64) << (1 - bit);
        fraction = fraction << 1 | bit;
    }
    return ((uint64_t)(zeros + 1) << LOG_POINT) - fraction;
}

uint64_t sampling_gap(uint64_t *state, uint64_t period)
{
    *state += HASH_GOLDEN;
    uint64_t exponential = times(negative_log2(hash_step(hash_word(*state), 0) | 1), LN_2);
    return (uint64_t)((__uint128_t)exponential * period >> LOG_POINT);
}

uint64_t sampling_weight(uint64_t size, uint64_t period)
{
    if (size / CERTAIN >= period)
        return WEIGHT_ONE;
    /* The chance of a miss is exp(-x), where x is (size + 1) / period. This sums the Taylor series
     * for x / 2^HALVINGS, and squares the result HALVINGS times. */
    uint64_t part = (uint64_t)(((__uint128_t)(size + 1) << (POINT - HALVINGS)) / period);
    uint64_t miss = ONE;
    for (uint64_t term = SERIES_TERMS; term > 0; term--)
        miss = ONE - times(part, miss) / term;
    for (int i = 0; i < HALVINGS; i++)
        miss = times(miss, miss);
    uint64_t hit = ONE - miss;
    return (uint64_t)((((__uint128_t)ONE << WEIGHT_BITS) + hit / 2) / hit);
}

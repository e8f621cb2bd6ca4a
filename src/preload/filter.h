/* A counting filter over the addresses in the block table, so that `free` can pass over the rest
 * with one load. For hooks, on any thread. A mask of 0 makes every address share counter 0. */
#pragma once

#include "preload/host.h"

ALWAYS_INLINE _Atomic uint8_t *filter_counter(const void *block)
{
    return &gate.filter[(uint32_t)((uintptr_t)block >> FILTER_GRAIN_BITS) & gate.filter_mask];
}

ALWAYS_INLINE bool filter_may_hold(const void *block)
{
    return LOAD(filter_counter(block)) != 0;
}

static inline void filter_hold_all(void)
{
    STORE(&gate.filter[0], UINT8_MAX);
}

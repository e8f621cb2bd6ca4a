/* A counting filter over the addresses in the block table, so that `free` can pass over the rest
 * with one load. For hooks, on any thread. A mask of 0 makes every address share counter 0. */
#pragma once

#include "library/record/host.h"

ALWAYS_INLINE _Atomic uint8_t *filter_counter(const void *block)
{
    return &gate.filter[(uint32_t)((uintptr_t)block >> FILTER_GRAIN_BITS) & gate.filter_mask];
}

ALWAYS_INLINE bool filter_may_hold(const void *block)
{
    /* A plain read saves `free` an instruction. A count that matters here was made before the
     * caller could know the block. */
    return *(const uint8_t *)filter_counter(block) != 0;
}

static inline void filter_init(void)
{
    gate.filter_mask = (1U << FILTER_BITS) - 1;
}

/* Other threads may be using the filter. */
static inline void filter_hold_all(void)
{
    atomic_store(&gate.filter[0], UINT8_MAX);
    gate.filter_mask = 0;
    atomic_thread_fence(memory_order_release);
}

/* `change` is 1 or -1. A counter that has been full stays so, as its true count is lost. */
ALWAYS_INLINE void filter_count(const void *block, int change)
{
    if (gate.exact)
        return;
    _Atomic uint8_t *counter = filter_counter(block);
    for (uint8_t count = LOAD(counter); count != UINT8_MAX;)
        if (atomic_compare_exchange_weak(counter, &count, (uint8_t)(count + change)))
            break;
}

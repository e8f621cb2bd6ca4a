#include "library/record/address_filter.h"

#include <limits.h>
#include <string.h>

struct address_filter address_filter;

/* The counters that were not 0 at the fork. */
static struct {
    uint32_t mask;
    uint8_t bits[(1U << ADDRESS_FILTER_BITS) / CHAR_BIT];
} inherited;

static bool holds_all(void)
{
    return address_filter.mask == 0 && LOAD(&address_filter.counters[0]) == UINT8_MAX;
}

void address_filter_init(void)
{
    if (!holds_all())
        address_filter.mask = (1U << ADDRESS_FILTER_BITS) - 1;
}

void address_filter_after_fork(bool has_inherited)
{
    inherited.mask = address_filter.mask;
    /* Only what was used is written, as each write costs a forked child a copy of the page. */
    for (size_t first = 0; first <= address_filter.mask; first += CHAR_BIT) {
        uint64_t counts;
        memcpy(&counts, (const void *)&address_filter.counters[first], sizeof counts);
        for (size_t i = 0; counts != 0 && i < CHAR_BIT; i++) {
            if (!has_inherited)
                STORE(&address_filter.counters[first + i], 0);
            else if (LOAD(&address_filter.counters[first + i]) != 0)
                inherited.bits[first / CHAR_BIT] |= (uint8_t)(1U << i);
        }
    }
    if (!has_inherited)
        address_filter.mask = 0;
}

bool address_filter_may_be_inherited(const void *block)
{
    uint32_t grain = (uint32_t)((uintptr_t)block >> ADDRESS_FILTER_GRAIN_BITS) & inherited.mask;
    return inherited.bits[grain / CHAR_BIT] >> grain % CHAR_BIT & 1;
}

void address_filter_hold_all(void)
{
    atomic_store(&address_filter.counters[0], UINT8_MAX);
    address_filter.mask = 0;
    atomic_thread_fence(memory_order_release);
}

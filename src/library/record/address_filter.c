#include "library/record/address_filter.h"

struct address_filter address_filter;

static bool holds_all(void)
{
    return address_filter.mask == 0 && LOAD(&address_filter.counters[0]) == UINT8_MAX;
}

void address_filter_init(void)
{
    if (!holds_all())
        address_filter.mask = (1U << ADDRESS_FILTER_BITS) - 1;
}

void address_filter_clear(void)
{
    /* Only what was used is written, as each write costs a forked child a copy of the page. */
    for (size_t i = 0; i <= address_filter.mask; i++)
        if (LOAD(&address_filter.counters[i]) != 0)
            STORE(&address_filter.counters[i], 0);
    address_filter.mask = 0;
}

void address_filter_hold_all(void)
{
    atomic_store(&address_filter.counters[0], UINT8_MAX);
    address_filter.mask = 0;
    atomic_thread_fence(memory_order_release);
}

#include "library/record/address_filter.h"

WIPED_ON_FORK struct address_filter address_filter;

void address_filter_init(void)
{
    address_filter.mask = (1U << ADDRESS_FILTER_BITS) - 1;
}

void address_filter_hold_all(void)
{
    atomic_store(&address_filter.counters[0], UINT8_MAX);
    address_filter.mask = 0;
    atomic_thread_fence(memory_order_release);
}

void address_filter_count(const void *block, int change)
{
    /* A counter that has been full stays so, as its true count is lost. */
    _Atomic uint8_t *counter = address_filter_counter(block);
    for (uint8_t count = LOAD(counter); count != UINT8_MAX;)
        if (atomic_compare_exchange_weak(counter, &count, (uint8_t)(count + change)))
            break;
}

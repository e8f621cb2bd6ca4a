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

/* Enforces the `max_memory` option, for a ledger and the private tables beside it. For hooks, on
 * any thread. */
#pragma once

#include "common/base/compiler.h"

struct budget {
    uint64_t limit;
    _Atomic uint64_t used;
};

static inline bool budget_has(struct budget *budget, uint64_t size)
{
    return LOAD(&budget->used) + size <= budget->limit;
}

static inline bool budget_take(struct budget *budget, uint64_t size)
{
    uint64_t used = LOAD(&budget->used);
    do {
        if (used + size > budget->limit)
            return false;
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + size));
    return true;
}

static inline void budget_return(struct budget *budget, uint64_t size)
{
    atomic_fetch_sub(&budget->used, size);
}

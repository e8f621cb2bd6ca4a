/* A lock for short sections inside hooks. Zeroed memory is an open lock. None is ever inherited
 * across a fork: the child starts with fresh state.
 *
 * Order: process start, then threads, modules or rules, then a shard of the block table, then the
 * ledger's growth or the arena. */
#pragma once

#include "common/base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
    _Atomic uint32_t held;
};

/* The library points this at glibc's __libc_single_threaded. Until then it reads 0. */
extern const char *lock_single_threaded __attribute__((visibility("hidden")));

ALWAYS_INLINE bool lock_is_needless(void)
{
    return *lock_single_threaded;
}

void lock_wait(struct lock *lock);

ALWAYS_INLINE void lock_take(struct lock *lock)
{
    /* A thread cannot be started from inside a locked section, so this cannot change in one. */
    if (lock_is_needless())
        return;
    if (UNLIKELY(atomic_exchange_explicit(&lock->held, 1, memory_order_acquire)))
        lock_wait(lock);
}

ALWAYS_INLINE void lock_release(struct lock *lock)
{
    RELEASE(&lock->held, 0);
}

#include "common/base/lock.h"

#include "common/base/os.h"

enum { SPINS = 1000, YIELDS = 4, NAP_NANOSECONDS = 50000 };

const char *lock_single_threaded = "";

void lock_wait(struct lock *lock)
{
    for (unsigned tries = 0;; tries++) {
        if (!LOAD(&lock->held) && !atomic_exchange_explicit(&lock->held, 1, memory_order_acquire))
            return;
        /* Only a real sleep lets a holder of lower priority run. */
        if (tries >= SPINS + YIELDS)
            os_sleep(NAP_NANOSECONDS);
        else if (tries >= SPINS)
            OS_CALL(sched_yield);
    }
}

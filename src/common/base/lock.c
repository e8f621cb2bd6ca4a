#include "common/base/lock.h"

#include "common/base/os.h"

enum { SPINS = 1000, YIELDS = 4, SLEEP_NANOSECONDS = 50000 };

const char *lock_single_threaded = "";

void lock_wait(struct lock *lock)
{
    for (unsigned tries = 0;; tries++) {
        if (!LOAD(&lock->held) && !atomic_exchange_explicit(&lock->held, 1, memory_order_acquire))
            return;
        /* Only a real sleep lets a holder of lower priority run. */
        if (tries >= SPINS + YIELDS)
            os_sleep(SLEEP_NANOSECONDS);
        else if (tries >= SPINS)
            OS_CALL(sched_yield);
    }
}

#if CHECKING
/* One bit for each rank that this thread holds. A signal handler leaves it as it found it. A child
 * that was forked inside a hook inherits it, and finishes the locked sections that it stands for.
 * Any other model of thread-local storage may allocate. */
static _Thread_local unsigned held_ranks __attribute__((tls_model("initial-exec")));

void lock_check_take(enum lock_rank rank)
{
    ASSERT(held_ranks >> rank == 0);
    held_ranks |= 1U << rank;
}

void lock_check_release(void)
{
    ASSERT(held_ranks != 0);
    held_ranks &= ~(1U << 31 >> __builtin_clz(held_ranks));
}

bool lock_is_held(enum lock_rank rank)
{
    return held_ranks >> rank & 1;
}
#endif

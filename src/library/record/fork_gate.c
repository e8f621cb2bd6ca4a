#include "library/record/fork_gate.h"

#include "common/base/lock.h"
#include "common/base/os.h"
#include "library/host/storage.h"

#define MAX_WAIT (50 * MILLISECOND)

static WIPED_ON_FORK _Atomic uint32_t forks_under_way;
static WIPED_ON_FORK _Atomic uint32_t openings; /* a futex */
static WIPED_ON_FORK _Atomic uintptr_t latest_forker;
static _Atomic uint32_t breaches;

static uintptr_t this_thread(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

void fork_gate_close(void)
{
    STORE(&latest_forker, this_thread());
    atomic_fetch_add(&forks_under_way, 1);
}

void fork_gate_open(void)
{
    /* A signal handler may have forked in between, and then this is the child. */
    if (LOAD(&forks_under_way) == 0 || atomic_fetch_sub(&forks_under_way, 1) != 1)
        return;
    atomic_fetch_add(&openings, 1);
    if (!lock_is_needless())
        os_wake(&openings);
}

void fork_gate_pass(void)
{
    uint32_t opened = atomic_load(&openings);
    if (LIKELY(atomic_load(&forks_under_way) == 0))
        return;
    uint64_t now = os_now(CLOCK_MONOTONIC);
    uint64_t deadline = LOAD(&latest_forker) == this_thread() ? now : now + MAX_WAIT;
    for (; now < deadline && ACQUIRE(&openings) == opened; now = os_now(CLOCK_MONOTONIC))
        os_wait(&openings, opened, deadline - now);
    if (ACQUIRE(&openings) == opened)
        atomic_fetch_add(&breaches, 1);
}

uint32_t fork_gate_breaches(void)
{
    return LOAD(&breaches);
}

#include "library/record/fork_gate.h"

#include "common/base/os.h"
#include "library/host/storage.h"

#define MAX_WAIT (50 * MILLISECOND)

enum { OPENING = 1 << 16 };

/* A futex: the forks that are under way, plus OPENING for each time that none was left. */
static WIPED_ON_FORK _Atomic uint32_t gate;
static THREAD_LOCAL _Atomic bool has_closed;
static _Atomic uint32_t breaches;

void fork_gate_close(void)
{
    atomic_fetch_add(&gate, 1);
    atomic_store(&has_closed, true);
}

void fork_gate_open(void)
{
    if (!atomic_exchange(&has_closed, false))
        return;
    /* In a child the word is 0. */
    for (uint32_t word = LOAD(&gate); word % OPENING != 0;) {
        bool is_last = word % OPENING == 1;
        if (!atomic_compare_exchange_weak(&gate, &word, word - 1 + is_last * OPENING))
            continue;
        if (is_last)
            os_wake(&gate);
        break;
    }
}

void fork_gate_pass(void)
{
    uint32_t first = atomic_load(&gate);
    if (LIKELY(first % OPENING == 0))
        return;
    uint64_t deadline = LOAD(&has_closed) ? 0 : os_now(CLOCK_MONOTONIC) + MAX_WAIT;
    for (uint32_t word; (word = ACQUIRE(&gate)) % OPENING != 0 && (word ^ first) < OPENING;) {
        uint64_t now = os_now(CLOCK_MONOTONIC);
        if (now >= deadline) {
            atomic_fetch_add(&breaches, 1);
            return;
        }
        os_wait(&gate, word, deadline - now);
    }
}

uint32_t fork_gate_breaches(void)
{
    return atomic_load(&breaches);
}

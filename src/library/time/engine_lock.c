/* Counts the time that threads wait for mutexes and read-write locks. A free lock costs a call
 * and a jump more. */
#include "library/record/hook_guard.h"
#include "library/record/tally.h"
#include "library/time/engine.h"
#include "library/time/time_queue.h"

#include <errno.h>
#include <pthread.h>

/* Shorter waits are in the totals, but not in the timeline. */
#define NOTABLE_WAIT (MILLISECOND / 10)

enum { UNTRIED = -1 };

#define WAITING_FUNCTIONS(each)                                                                    \
    each(pthread_mutex_lock) each(pthread_mutex_timedlock) each(pthread_mutex_clocklock)           \
        each(pthread_rwlock_rdlock) each(pthread_rwlock_timedrdlock)                               \
            each(pthread_rwlock_clockrdlock) each(pthread_rwlock_wrlock)                           \
                each(pthread_rwlock_timedwrlock) each(pthread_rwlock_clockwrlock)

static struct {
    WAITING_FUNCTIONS(ENGINE_POINTER)
} real;

struct wait {
    uint32_t site; /* 0: not counted */
    uint32_t life;
    uint64_t start;
};

/* The stack is taken now, so that the lock is held no longer for it. It starts here, so that the
 * function that waits needs no frame pointer, which `wall` would have to look for. */
static NOINLINE struct wait begin_wait(void)
{
    struct registers caller = CPU_CALLER();
    /* libunwind takes locks for us. */
    if (local.pass == PASS_RECORDING || gate.queue_threads == NULL || LOAD(&gate.header->paused))
        return (struct wait){0};
    struct wait wait = {.life = host.life, .start = os_now(CLOCK_MONOTONIC)};
    struct visit visit = visit_enter(true);
    if (visit.thread != NULL) {
        wait.site = tally_site(visit.thread, (struct site_key){.kind = SITE_LOCK},
                               visit.thread->labels, caller);
        visit_leave(visit);
    }
    return wait;
}

static NOINLINE void end_wait(struct wait wait, const void *lock)
{
    if (wait.site == 0 || gate.header == NULL || wait.life != host.life)
        return;
    uint64_t duration = os_now(CLOCK_MONOTONIC) - wait.start;
    struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, wait.site);
    OWNER_ADD(&site->objects, 1);
    OWNER_ADD(&site->space, duration);
    struct queue_record *record = duration >= NOTABLE_WAIT ? queue_reserve(0) : NULL;
    if (record == NULL)
        return;
    record->thread = local.thread->id;
    record->labels = site->labels;
    record->time = wait.start;
    record->duration = duration;
    record->lock = (uintptr_t)lock;
    record->site = wait.site;
    queue_commit(record, QUEUE_LOCK);
}

/* glibc's trylock leaves a robust mutex locked if it cannot be recovered, so those are only looked
 * at. */
ALWAYS_INLINE int try_pthread_mutex_lock(pthread_mutex_t *lock)
{
    enum { ROBUST = 16 };
    if (LIKELY(!(__atomic_load_n(&lock->__data.__kind, __ATOMIC_RELAXED) & ROBUST)))
        return pthread_mutex_trylock(lock);
    return __atomic_load_n(&lock->__data.__lock, __ATOMIC_RELAXED) != 0 ? EBUSY : UNTRIED;
}

#define try_pthread_rwlock_rdlock pthread_rwlock_tryrdlock
#define try_pthread_rwlock_wrlock pthread_rwlock_trywrlock

#define WAIT_HOOK(name, attempt, parameters, ...)                                                  \
    static NOINLINE int wait_in_##name parameters                                                  \
    {                                                                                              \
        struct wait wait = begin_wait();                                                           \
        int result = real.name(__VA_ARGS__);                                                       \
        if (result != EDEADLK && result != EINVAL)                                                 \
            end_wait(wait, lock);                                                                  \
        return result;                                                                             \
    }                                                                                              \
    static int hook_##name parameters                                                              \
    {                                                                                              \
        int result = attempt(lock);                                                                \
        return LIKELY(result != EBUSY && result != UNTRIED) ? result                               \
               : result == EBUSY                            ? wait_in_##name(__VA_ARGS__)          \
                                                            : real.name(__VA_ARGS__);                                         \
    }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WAIT_HOOKS(type, prefix, suffix)                                                           \
    WAIT_HOOK(prefix##suffix, try_##prefix##suffix, (type * lock), lock)                           \
    WAIT_HOOK(prefix##timed##suffix, try_##prefix##suffix,                                         \
              (type * lock, const struct timespec *until), lock, until)                            \
    WAIT_HOOK(prefix##clock##suffix, try_##prefix##suffix,                                         \
              (type * lock, clockid_t clock, const struct timespec *until), lock, clock, until)
// NOLINTEND(bugprone-macro-parentheses)

WAIT_HOOKS(pthread_mutex_t, pthread_mutex_, lock)
WAIT_HOOKS(pthread_rwlock_t, pthread_rwlock_, rdlock)
WAIT_HOOKS(pthread_rwlock_t, pthread_rwlock_, wrlock)

static void hook(void)
{
#define ENTRY(name) ENGINE_HOOK(name),
    static const struct engine_hook hooks[] = {WAITING_FUNCTIONS(ENTRY)};
    engine_redirect(hooks, COUNT_OF(hooks));
}

const struct engine LOCK_ENGINE = {.events = EVENTS_LOCK, .hook = hook};

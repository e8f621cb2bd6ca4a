#include "command/dumper/doorbell.h"

#include "command/dumper/mutex.h"
#include "command/util/memory.h"
#include "command/util/threads.h"
#include "common/base/os.h"
#include "common/base/seccomp.h"

#include <errno.h>

/* Rings come in bursts, so the gap between sweeps is short after one, and then doubles. */
#define MIN_SWEEP_GAP (2 * MILLISECOND)
#define MAX_SWEEP_GAP (100 * MILLISECOND)

/* futex_waitv came with Linux 5.16, and has one number on all CPUs. Older headers lack these. */
enum { WAITV_CALL = 449, WAITV_MAX = 128, WAITV_32_BITS = 2 };

struct waitv_entry {
    uint64_t expected;
    uint64_t word;
    uint32_t flags;
    uint32_t reserved;
};

struct bell {
    _Atomic uint32_t *word;
    uint32_t seen;
    void *host;
};

/* MUTEX_DOORBELL guards these. */
static VECTOR(struct bell) bells; /* oldest first */
static VECTOR(void *) rung;
static size_t watched = WAITV_MAX - 1; /* how many the thread can wait on; 0 if it cannot start */
static uint64_t sweep_gap = MAX_SWEEP_GAP;
static uint64_t sweep_due;

static _Atomic uint32_t changes; /* a futex that rises when a bell is added */
static void (*notify_rung)(void);
static bool has_tried_thread;

static size_t first_watched(void)
{
    return bells.count - MIN(bells.count, watched);
}

static void sweep(void)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    bool is_due = now >= sweep_due;
    bool was_late = false;
    for (size_t i = is_due ? 0 : first_watched(); i < bells.count; i++) {
        struct bell *bell = &bells.at[i];
        uint32_t value = ACQUIRE(bell->word);
        if (value == bell->seen)
            continue;
        bell->seen = value;
        *VECTOR_ADD(&rung) = bell->host;
        was_late |= i < first_watched();
    }
    if (is_due) {
        sweep_gap = was_late ? MIN_SWEEP_GAP : MIN(2 * sweep_gap, MAX_SWEEP_GAP);
        sweep_due = now + sweep_gap;
    }
}

static bool has_any_rung(void)
{
    MUTEX_GUARD(MUTEX_DOORBELL);
    sweep();
    return rung.count > 0;
}

/* Returns how many futexes to wait on, and until when. */
static size_t prepare_wait(struct waitv_entry *entries, uint64_t *until)
{
    MUTEX_GUARD(MUTEX_DOORBELL);
    size_t count = 0;
    entries[count++] = (struct waitv_entry){LOAD(&changes), (uintptr_t)&changes, WAITV_32_BITS, 0};
    for (size_t i = first_watched(); i < bells.count; i++)
        entries[count++] =
            (struct waitv_entry){bells.at[i].seen, (uintptr_t)bells.at[i].word, WAITV_32_BITS, 0};
    *until = first_watched() > 0 || watched == 1 ? sweep_due : OS_FOREVER;
    return count;
}

static void watch_only_one(void)
{
    MUTEX_GUARD(MUTEX_DOORBELL);
    watched = 1;
}

/* A header may be unmapped after the lock is released. Only the kernel reads it then. */
static void *listen_for_rings(void *unused)
{
    (void)unused;
    for (bool has_waitv = watched > 1;;) {
        if (has_any_rung())
            notify_rung();
        struct waitv_entry entries[WAITV_MAX];
        uint64_t until;
        size_t count = prepare_wait(entries, &until);
        if (!has_waitv) {
            const struct waitv_entry *newest = &entries[count - 1];
            os_wait((_Atomic uint32_t *)newest->word, (uint32_t)newest->expected,
                    until - MIN(until, os_now(CLOCK_MONOTONIC)));
            continue;
        }
        struct timespec deadline = os_timespec(until);
        long result =
            cpu_system_call(WAITV_CALL, (long)entries, (long)count, 0,
                            until != OS_FOREVER ? (long)&deadline : 0, CLOCK_MONOTONIC, 0);
        if (result == -ENOSYS || result == -EPERM) {
            has_waitv = false;
            watch_only_one();
        } else if (result < 0 && result != -EAGAIN && result != -ETIMEDOUT) {
            os_sleep(MILLISECOND);
        }
    }
    return NULL;
}

void doorbell_init(void (*notify)(void))
{
    notify_rung = notify;
    if (!seccomp_allows(WAITV_CALL))
        watched = 1;
}

/* Returns the futex to wake, so that the thread chooses anew what to wait on. Without futex_waitv,
 * it waits on the newest bell. That wake-up can be missed, so the waits that follow are short. */
static _Atomic uint32_t *note_change(void)
{
    atomic_fetch_add(&changes, 1);
    if (watched > 1)
        return &changes;
    sweep_gap = MIN_SWEEP_GAP;
    sweep_due = MIN(sweep_due, os_now(CLOCK_MONOTONIC) + sweep_gap);
    return bells.count > 0 ? bells.at[bells.count - 1].word : &changes;
}

static _Atomic uint32_t *add_bell(struct bell bell)
{
    MUTEX_GUARD(MUTEX_DOORBELL);
    _Atomic uint32_t *awaited = note_change();
    *VECTOR_ADD(&bells) = bell;
    return awaited;
}

void doorbell_add(_Atomic uint32_t *word, void *host)
{
    os_wake(add_bell((struct bell){word, ACQUIRE(word), host}));
    /* It starts only now, which spares a small program the wait for one more wake-up. */
    if (has_tried_thread)
        return;
    has_tried_thread = true;
    if (!threads_detach(listen_for_rings, NULL))
        watched = 0;
}

void doorbell_remove(const void *host)
{
    MUTEX_GUARD(MUTEX_DOORBELL);
    if (watched == 1)
        os_wake(note_change());
    size_t index = bells.count - 1;
    while (bells.at[index].host != host)
        index--;
    memmove(&bells.at[index], &bells.at[index + 1], (--bells.count - index) * sizeof *bells.at);
    VECTOR_FOR_EACH (entry, &rung)
        *entry = *entry != host ? *entry : NULL;
}

uint64_t doorbell_collect(void (*heard)(void *host))
{
    MUTEX_GUARD(MUTEX_DOORBELL);
    if (watched == 0)
        sweep();
    VECTOR_FOR_EACH (host, &rung)
        if (*host != NULL)
            heard(*host);
    rung.count = 0;
    return watched == 0 ? sweep_due : OS_FOREVER;
}

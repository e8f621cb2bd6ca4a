#include "library/time/cpu_timers.h"

#include "library/record/host.h"
#include "library/time/time_queue.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>

/* The host's own handlers may come to run on it. */
#define SIGNAL_STACK MIB

/* The kernel leaves at least this much free below the first thread's stack. */
#define MAIN_STACK_GAP (128 * MIB)

/* Under `gate.clocks`. It outlives a fork, as the child's thread keeps its signal stack. */
static struct {
    struct clocked *records;
    uint32_t count;
    uint32_t count_to_sweep_at;
    uint32_t life;
    bool is_installed;
    bool is_running;
    bool is_shared; /* one timer for the process */
    bool has_yielded;
    struct sigaction previous;
} clocks;

static uint64_t lock(void)
{
    uint64_t mask = os_block_signals();
    lock_take(&gate.clocks, LOCK_TIMERS);
    if (clocks.life == host.life)
        return mask;
    /* A child has none of its parent's timers or other threads. */
    clocks.life = host.life;
    clocks.is_running = false;
    for (uint32_t i = 0; i < clocks.count; i++) {
        clocks.records[i].id = &clocks.records[i] == local.clocked ? UINT32_MAX : 0;
        clocks.records[i].timer = -1;
    }
    return mask;
}

static void unlock(uint64_t mask)
{
    lock_release(&gate.clocks);
    os_restore_signals(mask);
}

/* A fork copies the signal's action and our memory at two moments, so neither may change meanwhile.
 * The wait is bounded, as the caller may hold a lock that the fork needs. */
static uint64_t lock_between_forks(void)
{
    enum { NAPS = 2000, NAP_NANOSECONDS = 50000 };
    uint64_t mask = lock();
    for (unsigned naps = 0; naps < NAPS && atomic_load(&gate.forks) != 0; naps++) {
        unlock(mask);
        os_sleep(NAP_NANOSECONDS);
        mask = lock();
    }
    return mask;
}

void clocks_before_fork(void)
{
    atomic_fetch_add(&gate.forks, 1);
    if (gate.queue_threads != NULL)
        unlock(lock());
}

void clocks_after_fork_in_parent(void)
{
    atomic_fetch_sub(&gate.forks, 1);
}

static struct timespec as_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
}

static bool start_timer(struct clocked *clocked)
{
    enum { THREAD_CPU_CLOCK = 6, CLOCK_KIND_BITS = 3 };
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF, .sigev_value.sival_ptr = &clocks};
    event._sigev_un._tid = (pid_t)clocked->id;
    if (OS_CALL(timer_create, (int)(~clocked->id << CLOCK_KIND_BITS | THREAD_CPU_CLOCK), &event,
                &clocked->timer) < 0) {
        clocked->timer = -1;
        return false;
    }
    /* A random first part gives a thread that lives for less than a tick its fair chance. */
    uint64_t tick = host.options.tick;
    struct itimerspec times = {as_timespec(tick),
                               as_timespec(1 + hash_word(atomic_fetch_add(&host.seed, 1)) % tick)};
    return OS_CALL(timer_settime, clocked->timer, 0, &times, NULL) == 0;
}

static void stop_timer(struct clocked *clocked)
{
    if (clocked->timer >= 0)
        OS_CALL(timer_delete, clocked->timer);
    clocked->timer = -1;
}

static void set_shared_timer(uint64_t period)
{
    struct timeval time = {(time_t)(period / SECOND), (suseconds_t)(period % SECOND / 1000)};
    OS_CALL(setitimer, ITIMER_PROF, (&(struct itimerval){time, time}), NULL);
}

static void release(struct clocked *clocked)
{
    stop_timer(clocked);
    clocked->id = 0;
    STORE(&gate.queue_threads[clocked->index].id, 0);
}

static void sweep(void)
{
    uint32_t alive = 0;
    for (struct clocked *at = clocks.records; at != clocks.records + clocks.count; at++) {
        if (at->id != 0 && at->id != UINT32_MAX && OS_CALL(tgkill, host.pid, at->id, 0) == -ESRCH)
            release(at);
        alive += at->id != 0;
    }
    clocks.count_to_sweep_at = alive + alive / 4;
}

static struct clocked *find_spare(uint32_t id)
{
    struct clocked *spare = NULL;
    for (struct clocked *at = clocks.records; at != clocks.records + clocks.count; at++) {
        if (at->id == id)
            release(at);
        spare = spare == NULL && at->id == 0 ? at : spare;
    }
    return spare;
}

static struct clocked *acquire(uint32_t id)
{
    if (clocks.records == NULL &&
        (clocks.records = os_map_inherited(QUEUE_THREADS * sizeof *clocks.records)) == NULL)
        return NULL;
    struct clocked *clocked = find_spare(id);
    if (clocked == NULL && clocks.count >= clocks.count_to_sweep_at) {
        sweep();
        clocked = find_spare(id);
    }
    if (clocked != NULL || clocks.count == QUEUE_THREADS)
        return clocked;
    clocks.records[clocks.count] = (struct clocked){.index = clocks.count, .timer = -1};
    return &clocks.records[clocks.count++];
}

/* The kernel's frame alone could overflow a small stack. */
static void give_signal_stack(struct clocked *clocked)
{
    stack_t stack;
    if (OS_CALL(sigaltstack, NULL, &stack) < 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    if (clocked->signal_stack == NULL &&
        (clocked->signal_stack = os_map_inherited(SIGNAL_STACK)) != NULL)
        OS_CALL(mprotect, clocked->signal_stack, OS_PAGE, PROT_NONE);
    if (clocked->signal_stack != NULL)
        OS_CALL(sigaltstack,
                (&(stack_t){clocked->signal_stack + OS_PAGE, 0, SIGNAL_STACK - OS_PAGE}), NULL);
}

static void describe(struct clocked *clocked, uint32_t id)
{
    struct bounds bounds;
    bounds_init(&bounds);
    clocked->id = id;
    clocked->labels = 0;
    clocked->stack_top = bounds.top;
    clocked->stack_floor = bounds.floor != 0                 ? bounds.floor
                           : bounds.top == bounds_main_top() ? bounds.top - MAIN_STACK_GAP / 2
                                                             : bounds.top;
    clocked->cpu_time = os_now(CLOCK_THREAD_CPUTIME_ID);
    give_signal_stack(clocked);
    STORE(&gate.queue_threads[clocked->index].labels, 0);
    RELEASE(&gate.queue_threads[clocked->index].id, id);
    STORE(&gate.header->queue.thread_count, clocks.count);
}

void clocks_adopt_thread(void)
{
    if (local.clocked != NULL && clocks.life == host.life && local.clocked->id != UINT32_MAX)
        return;
    /* A vfork child borrows its parent's thread. */
    if (OS_CALL(getpid) != host.pid)
        return;
    uint64_t mask = lock();
    uint32_t id = (uint32_t)OS_CALL(gettid);
    local.clocked = local.clocked != NULL ? local.clocked : acquire(id);
    if (local.clocked != NULL)
        describe(local.clocked, id);
    if (clocks.is_running && !clocks.is_shared &&
        (local.clocked == NULL || !start_timer(local.clocked)))
        queue_count_loss(QUEUE_NO_TIMER, 1);
    unlock(mask);
}

static bool install(void (*handler)(int, siginfo_t *, void *))
{
    struct itimerval timer = {0};
    OS_CALL(getitimer, ITIMER_PROF, &timer);
    if (sigaction(SIGPROF, NULL, &clocks.previous) != 0 || clocks.previous.sa_handler != SIG_DFL ||
        timerisset(&timer.it_value))
        return false;
    struct sigaction action = {.sa_sigaction = handler,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    return sigaction(SIGPROF, &action, NULL) == 0;
}

static void start_timers(void)
{
    sweep();
    clocks.is_shared = local.clocked == NULL || !start_timer(local.clocked);
    if (clocks.is_shared)
        set_shared_timer(host.options.tick);
    for (struct clocked *at = clocks.records;
         !clocks.is_shared && at != clocks.records + clocks.count; at++)
        if (at->id != 0 && at != local.clocked && !start_timer(at))
            queue_count_loss(QUEUE_NO_TIMER, 1);
    clocks.is_running = true;
}

bool clocks_start(void (*handler)(int, siginfo_t *, void *))
{
    clocks_adopt_thread();
    uint64_t mask = lock_between_forks();
    if (!clocks.is_installed && !clocks.has_yielded)
        clocks.has_yielded = !(clocks.is_installed = install(handler));
    if (clocks.is_installed && !clocks.is_running)
        start_timers();
    unlock(mask);
    return !clocks.has_yielded;
}

void clocks_stop(bool for_good)
{
    uint64_t mask = lock_between_forks();
    for (uint32_t i = 0; i < clocks.count; i++)
        stop_timer(&clocks.records[i]);
    if (clocks.is_running && clocks.is_shared)
        set_shared_timer(0);
    if (clocks.is_installed) {
        /* Ignoring a signal discards those that are pending, on every thread. */
        sigaction(SIGPROF, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
        sigaction(SIGPROF, &clocks.previous, NULL);
    }
    clocks.is_installed = clocks.is_running = false;
    clocks.has_yielded |= for_good;
    unlock(mask);
}

bool clocks_are_running(void)
{
    return clocks.is_installed && OS_CALL(getpid) == host.pid;
}

struct sigaction clocks_previous_action(void)
{
    return clocks.previous;
}

bool clocks_is_ours(const siginfo_t *signal)
{
    return signal->si_code == SI_TIMER ? signal->si_value.sival_ptr == &clocks
                                       : signal->si_code == SI_KERNEL && clocks.is_shared;
}

void clocks_hold(bool held)
{
    if (!clocks.is_running || !clocks.is_shared || OS_CALL(getpid) != host.pid)
        return;
    set_shared_timer(held ? 0 : host.options.tick);
    struct sigaction ours;
    if (held && sigaction(SIGPROF, &(struct sigaction){.sa_handler = SIG_IGN}, &ours) == 0)
        sigaction(SIGPROF, &ours, NULL);
}

void clocks_unlock_memory(void)
{
    uint64_t mask = lock();
    for (uint32_t i = 0; i < clocks.count; i++)
        if (clocks.records[i].signal_stack != NULL)
            OS_CALL(munlock, clocks.records[i].signal_stack, SIGNAL_STACK);
    if (clocks.records != NULL)
        OS_CALL(munlock, clocks.records, QUEUE_THREADS * sizeof *clocks.records);
    unlock(mask);
}

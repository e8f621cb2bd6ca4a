/* CPU samples, which `wall` needs too. The handler only copies the registers and the stack into the
 * queue, and the dumper unwinds them. So it needs no lock and no table, whatever it has
 * interrupted. */
#include "common/ledger/contexts.h"
#include "library/api/label_sets.h"
#include "library/record/host.h"
#include "library/time/cpu_timers.h"
#include "library/time/engine.h"
#include "library/time/sigprof_guard.h"
#include "library/time/thread_start.h"
#include "library/time/time_queue.h"

#include <string.h>
#include <sys/uio.h>

/* How much is copied of a stack whose end is unknown, such as a coroutine's. */
#define FOREIGN_STACK (32 * KIB)

/* A later signal says nothing of where the time went: it was blocked, or the thread was never
 * running at one of the kernel's ticks. */
#define LONGEST_DELAY (50 * MILLISECOND)

_Static_assert((int)QUEUE_REGISTERS == (int)CPU_REGISTERS, "the queue holds this CPU's registers");

/* The kernel does the reading, as a guard page may lie in the way, or another thread may unmap what
 * lies beyond a coroutine's stack. */
static size_t copy_stack(void *to, uintptr_t start, size_t size)
{
    long copied = OS_CALL(process_vm_readv, OS_CALL(gettid), (&(struct iovec){to, size}), 1,
                          (&(struct iovec){(void *)start, size}), 1, 0);
    return copied > 0 ? (size_t)copied : 0;
}

static void take_sample(const struct clocked *clocked, const void *context, uint64_t duration)
{
    uint64_t registers[CPU_REGISTERS];
    cpu_interrupted(context, registers);
    uintptr_t sp = registers[CPU_SP];
    /* The stack pointer may have been moved onto a guard page that is yet to be touched. */
    bool is_own =
        clocked != NULL && sp > clocked->stack_floor && sp < clocked->stack_top && os_readable(sp);
    uintptr_t start =
        sp - (sp % OS_PAGE >= CPU_RED_ZONE || (is_own && os_readable(sp - CPU_RED_ZONE))
                  ? CPU_RED_ZONE
                  : 0);
    size_t size = MIN(is_own ? clocked->stack_top - start : FOREIGN_STACK,
                      MIN((uint64_t)QUEUE_LONGEST_STACK, gate.ring_size / 4));
    struct queue_record *record = queue_reserve(sizeof(struct queue_stack) + size);
    if (record == NULL)
        return;
    record->thread = clocked != NULL ? clocked->id : (uint32_t)OS_CALL(gettid);
    record->labels = clocked != NULL ? LOAD(&gate.queue_threads[clocked->index].labels) : 0;
    record->time = os_now(CLOCK_MONOTONIC);
    record->duration = duration;
    struct queue_stack *stack = (struct queue_stack *)(record + 1);
    memcpy(stack->registers, registers, sizeof registers);
    stack->start = start;
    stack->size = copy_stack(stack + 1, start, size);
    /* A sandbox may forbid that. */
    if (stack->size == 0 && is_own)
        memcpy(stack + 1, (const void *)start, stack->size = size);
    queue_commit(record, QUEUE_CPU);
}

/* The process's timer counts no overruns. */
static uint64_t time_since_last(struct clocked *clocked)
{
    if (clocked == NULL)
        return host.options.tick;
    uint64_t last = clocked->cpu_time;
    clocked->cpu_time = os_now(CLOCK_THREAD_CPUTIME_ID);
    return clocked->cpu_time - last;
}

static void on_tick(int number, siginfo_t *signal, void *context)
{
    if (!clocks_is_ours(signal)) {
        /* Without us, it would have ended the process. */
        OS_CALL(rt_sigaction, number, (uint64_t[4]){0}, NULL, sizeof(uint64_t));
        OS_CALL(tgkill, OS_CALL(getpid), OS_CALL(gettid), number);
        return;
    }
    uint64_t tick = host.options.tick;
    uint64_t duration = signal->si_code == SI_TIMER ? (1 + (uint64_t)signal->si_overrun) * tick
                                                    : time_since_last(local.clocked);
    if (gate.queue_threads == NULL || LOAD(&gate.header->paused))
        return;
    if (signal->si_code == SI_TIMER && duration > tick + LONGEST_DELAY)
        queue_count_loss(QUEUE_LATE, duration / tick);
    else
        take_sample(local.clocked, context, duration);
}

static void hook(void)
{
    courtesy_hook();
    launches_hook();
}

static void adopt_thread(void)
{
    clocks_adopt_thread();
    struct clocked *clocked = local.clocked;
    if (clocked == NULL || clocked->labels == local.tags.labels)
        return;
    clocked->labels = local.tags.labels;
    STORE(&gate.queue_threads[clocked->index].labels,
          clocked->labels != 0 ? contexts_text(&host.ledger, scopes_at(clocked->labels)->text) : 0);
}

static void start(void)
{
    if (!clocks_start(on_tick))
        courtesy_yield();
}

static void stop(void)
{
    clocks_stop(false);
}

const struct engine CPU_ENGINE = {EVENTS_CPU | EVENTS_WALL, hook, start, stop, adopt_thread};

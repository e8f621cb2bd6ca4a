#include "command/time/collector.h"

#include "command/time/wall.h"
#include "command/util/threads.h"
#include "common/base/options.h"

#include <string.h>
#include <unistd.h>

#define STACKS_MEMORY (256 * MIB)

/* The pause between two passes over the queue shrinks as the queue fills. */
#define MIN_PAUSE (MILLISECOND / 2)
#define MAX_PAUSE (16 * MILLISECOND)

/* If a poll is later than this, the delay counts as unwatched and goes to no stack. */
#define MAX_LATENESS SECOND

/* Keeps the polling of many threads to a tenth of a CPU. */
enum { POLL_PAUSE_PER_COST = 10 };

struct collector {
    pthread_t thread;
    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t stopped;
    bool should_stop;
    struct reader host;
    struct stack_table stacks;
    int fd; /* of the stack table's ledger */
    struct queue_reader queue;
    struct code_map code;
    struct remote_unwinder unwinder;
    struct wall wall;
    struct time_record record;
    uint32_t round;
    uint64_t cpu_at_start; /* of the round, by the process's clock */
    uint64_t pause;
    uint64_t polled_at; /* this and the next are on the monotonic clock */
    uint64_t poll_due;
};

static uint64_t cpu_time_of(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? os_now(clock) : 0;
}

/* Forgets everything from before recording was started again. */
static void follow_round(struct collector *collector)
{
    uint32_t round = ACQUIRE(&collector->host.view.header->round);
    if (round == collector->round)
        return;
    collector->round = round;
    collector->queue.damaged = 0;
    collector->cpu_at_start = cpu_time_of(collector->wall.pid);
    time_record_free(&collector->record);
    wall_clear(&collector->wall);
}

static uint32_t stack_of(struct collector *collector, const struct queue_stack *stack)
{
    struct dwarf_registers registers = {.known = UINT32_MAX};
    memcpy(registers.values, stack->registers, sizeof registers.values);
    struct stack_memory copy = {stack->start, stack->size, (const unsigned char *)(stack + 1), 0};
    struct unwound_stack result = remote_unwind(&collector->unwinder, registers, copy, false);
    time_record_count_unwind(&collector->record, result.root);
    return result.context;
}

static void handle_record(struct collector *collector, const struct queue_record *record,
                          uint64_t time)
{
    char name[QUEUE_NAME_SIZE] = "";
    memcpy(name, record->name, sizeof name - 1);
    struct time_sample sample = {.kind = TIME_LOCK,
                                 .thread = record->thread,
                                 .name = name,
                                 .labels = record->labels,
                                 .stack = (uint32_t)record->site,
                                 .time = (int64_t)time,
                                 .duration = record->duration,
                                 .amount = record->lock};
    if (LOAD(&record->kind) == QUEUE_CPU) {
        sample.kind = TIME_CPU;
        sample.time = (int64_t)(time - record->duration);
        sample.stack = stack_of(collector, (const struct queue_stack *)(record + 1));
        wall_add_cpu_sample(&collector->wall, &sample);
    }
    time_record_add_sample(&collector->record, &sample);
}

static uint64_t clock_offset(void)
{
    return os_now(CLOCK_REALTIME) - os_now(CLOCK_MONOTONIC);
}

static void drain(struct collector *collector)
{
    follow_round(collector);
    uint64_t size = queue_reader_begin_pass(&collector->queue);
    collector->pause = size > collector->queue.size / 8
                           ? MAX(collector->pause / 4, MIN_PAUSE)
                           : MIN(collector->pause + MILLISECOND / 2, MAX_PAUSE);
    if (size == 0)
        return;
    if (collector->host.view.header->events & (EVENTS_CPU | EVENTS_WALL))
        code_map_refresh(&collector->code);
    uint64_t offset = clock_offset();
    uint64_t start = collector->round != 0 ? LOAD(&collector->host.view.header->round_started) : 0;
    for (const struct queue_record *record;
         (record = queue_reader_next(&collector->queue)) != NULL;)
        if (record->time + offset >= start)
            handle_record(collector, record, record->time + offset);
}

static void poll_threads(struct collector *collector, uint64_t now)
{
    const struct ledger_header *header = collector->host.view.header;
    uint64_t tick = collector->wall.tick;
    uint64_t began = os_now(CLOCK_THREAD_CPUTIME_ID);
    if (!LOAD(&header->paused) && LOAD(&header->state) == HOST_RUNNING) {
        uint64_t lateness = now - collector->poll_due;
        uint64_t unwatched = lateness > MAX_LATENESS ? lateness : 0;
        collector->record.losses[TIME_UNWATCHED] += unwatched / tick;
        collector->code.is_fresh = false;
        uint64_t since = collector->polled_at + unwatched;
        wall_poll(&collector->wall, (int64_t)(since + clock_offset()), now - since);
    }
    /* The pause is random, so that polls cannot fall into step with the host's own rhythm. */
    uint64_t pause = MAX(tick, POLL_PAUSE_PER_COST * (os_now(CLOCK_THREAD_CPUTIME_ID) - began));
    collector->polled_at = now;
    collector->poll_due = now + pause / 2 + hash_word(now) % pause;
}

static void *run_collector(void *argument)
{
    struct collector *collector = argument;
    pthread_mutex_lock(&collector->lock);
    while (!collector->should_stop) {
        drain(collector);
        uint64_t now = os_now(CLOCK_MONOTONIC);
        if (now >= collector->poll_due)
            poll_threads(collector, now);
        uint64_t soonest = os_now(CLOCK_MONOTONIC) + MIN_PAUSE / 4;
        threads_wait_until(&collector->stopped, &collector->lock,
                           MAX(MIN(now + collector->pause, collector->poll_due), soonest));
    }
    pthread_mutex_unlock(&collector->lock);
    return NULL;
}

static void release(struct collector *collector)
{
    wall_clear(&collector->wall);
    time_record_free(&collector->record);
    free(collector->unwinder.frames.at);
    code_map_free(&collector->code);
    queue_reader_close(&collector->queue);
    reader_close(&collector->host);
    if (collector->fd >= 0) {
        ledger_unmap(&collector->stacks.ledger);
        close(collector->fd);
    }
    free(collector);
}

static void prepare(struct collector *collector, pid_t pid)
{
    const struct ledger_header *header = collector->host.view.header;
    uint32_t max_depth = UNTRUSTED(header->depth);
    uint64_t tick = UNTRUSTED(header->tick);
    collector->stacks.host = &collector->host;
    queue_reader_open(&collector->queue, &collector->host);
    code_map_init(&collector->code, &collector->host, pid);
    collector->unwinder = (struct remote_unwinder){
        &collector->code, &collector->stacks, .max_depth = MIN(max_depth, (uint32_t)UINT16_MAX)};
    collector->wall = (struct wall){pid, MAX(tick, MILLISECOND), &collector->unwinder,
                                    &collector->queue, .record = &collector->record};
    collector->round = ACQUIRE(&header->round);
    collector->cpu_at_start = cpu_time_of(pid);
    collector->pause = MAX_PAUSE / 4;
    collector->polled_at = os_now(CLOCK_MONOTONIC);
    collector->poll_due =
        header->events & EVENTS_WALL ? collector->polled_at + collector->wall.tick / 2 : OS_FOREVER;
}

struct collector *collector_start(int ledger, pid_t pid)
{
    struct collector *collector = NEW(struct collector, 1);
    pthread_mutex_init(&collector->lock, NULL);
    pthread_cond_init(&collector->stopped, NULL);
    collector->fd = ledger_create(&collector->stacks.ledger, STACKS_MEMORY);
    if (collector->fd >= 0 && reader_open(&collector->host, ledger) == NULL) {
        prepare(collector, pid);
        if (threads_start(&collector->thread, run_collector, collector))
            return collector;
    }
    release(collector);
    return NULL;
}

int collector_ledger(const struct collector *collector)
{
    return collector->fd;
}

struct time_record *collector_lock(struct collector *collector)
{
    pthread_mutex_lock(&collector->lock);
    follow_round(collector);
    return &collector->record;
}

void collector_unlock(struct collector *collector)
{
    pthread_mutex_unlock(&collector->lock);
}

struct time_record collector_copy(struct collector *collector)
{
    uint64_t cpu = cpu_time_of(collector->wall.pid);
    pthread_mutex_lock(&collector->lock);
    drain(collector);
    wall_flush(&collector->wall);
    struct time_record copy = time_record_copy(&collector->record);
    copy.losses[TIME_BAD_RECORD] = collector->queue.damaged;
    copy.kernel_cpu = cpu - MIN(cpu, collector->cpu_at_start);
    pthread_mutex_unlock(&collector->lock);
    return copy;
}

void collector_stop(struct collector *collector)
{
    pthread_mutex_lock(&collector->lock);
    collector->should_stop = true;
    pthread_cond_signal(&collector->stopped);
    pthread_mutex_unlock(&collector->lock);
    pthread_join(collector->thread, NULL);
    release(collector);
}

#include "command/time/collector.h"

#include "command/time/wall.h"
#include "command/util/threads.h"
#include "common/base/options.h"

#include <string.h>
#include <unistd.h>

#define STACKS_MEMORY (256 * MIB)

/* Between two passes over the queue. */
#define SHORTEST_PAUSE (MILLISECOND / 2)
#define LONGEST_PAUSE (16 * MILLISECOND)

/* A look that is later than this stands for no more than this. */
#define LATEST_LOOK SECOND

/* So that looking at many threads takes no more than a tenth of a CPU. */
enum { PAUSE_PER_LOOK = 10 };

struct collector {
    pthread_t thread;
    pthread_mutex_t lock; /* for all the rest */
    pthread_cond_t stopped;
    bool should_stop;
    struct reader host;
    struct ledger ledger;
    int fd;
    struct queue_reader ring;
    struct layout layout;
    struct walker walker;
    struct wall wall;
    struct time_outlet outlet;
    uint32_t round;
    uint64_t pause;
    uint64_t looked_at; /* on the monotonic clock, as is the next */
    uint64_t look_due;
};

static void follow_round(struct collector *keeper)
{
    uint32_t round = ACQUIRE(&keeper->host.view.header->round);
    if (round == keeper->round)
        return;
    keeper->round = round;
    keeper->ring.damaged = 0;
    memset(keeper->outlet.losses, 0, sizeof keeper->outlet.losses);
    wall_clear(&keeper->wall);
}

static uint32_t stack_of(struct collector *keeper, const struct queue_stack *stack)
{
    struct walk_registers registers = {.known = UINT32_MAX};
    memcpy(registers.values, stack->registers, sizeof registers.values);
    struct walk_result result =
        walk(&keeper->walker, registers,
             (struct walk_stack){stack->start, stack->size, (const unsigned char *)(stack + 1), 0},
             false);
    time_count_walk(&keeper->outlet, result.root);
    return result.context;
}

static void take_record(struct collector *keeper, const struct queue_record *record, uint64_t time)
{
    struct time_sample sample = {.kind = TIME_LOCK,
                                 .thread = record->thread,
                                 .labels = record->labels,
                                 .stack = (uint32_t)record->site,
                                 .time = (int64_t)time,
                                 .duration = record->duration,
                                 .lock = record->lock};
    memcpy(sample.name, record->name, sizeof sample.name - 1);
    if (LOAD(&record->kind) == QUEUE_CPU) {
        sample.kind = TIME_CPU;
        sample.time = (int64_t)(time - record->duration);
        sample.stack = stack_of(keeper, (const struct queue_stack *)(record + 1));
        wall_take_cpu(&keeper->wall, &sample);
    }
    keeper->outlet.sink(keeper->outlet.argument, &sample);
}

static uint64_t clock_offset(void)
{
    return os_now(CLOCK_REALTIME) - os_now(CLOCK_MONOTONIC);
}

static void drain(struct collector *keeper)
{
    follow_round(keeper);
    uint64_t size = queue_reader_begin_pass(&keeper->ring);
    keeper->pause = size > keeper->ring.size / 8
                        ? MAX(keeper->pause / 4, SHORTEST_PAUSE)
                        : MIN(keeper->pause + MILLISECOND / 2, LONGEST_PAUSE);
    if (size == 0)
        return;
    if (keeper->host.view.header->events & (EVENTS_CPU | EVENTS_WALL))
        layout_age(&keeper->layout);
    uint64_t offset = clock_offset();
    uint64_t start = keeper->round != 0 ? LOAD(&keeper->host.view.header->round_started) : 0;
    for (const struct queue_record *record; (record = queue_reader_next(&keeper->ring)) != NULL;)
        if (record->time + offset >= start)
            take_record(keeper, record, record->time + offset);
}

static void look(struct collector *keeper, uint64_t now)
{
    const struct ledger_header *header = keeper->host.view.header;
    uint64_t tick = keeper->wall.tick;
    uint64_t began = os_now(CLOCK_THREAD_CPUTIME_ID);
    if (!LOAD(&header->paused) && LOAD(&header->state) == HOST_RUNNING) {
        uint64_t lateness = now - keeper->look_due;
        uint64_t unwatched = lateness > LATEST_LOOK ? lateness : 0;
        keeper->outlet.losses[TIME_UNWATCHED] += unwatched / tick;
        keeper->layout.is_fresh = false;
        uint64_t since = keeper->looked_at + unwatched;
        wall_look(&keeper->wall, (int64_t)(since + clock_offset()), now - since);
    }
    /* Uneven, so that it cannot fall into step with the host. */
    uint64_t pause = MAX(tick, PAUSE_PER_LOOK * (os_now(CLOCK_THREAD_CPUTIME_ID) - began));
    keeper->looked_at = now;
    keeper->look_due = now + pause / 2 + hash_word(now) % pause;
}

static void *keep_time(void *argument)
{
    struct collector *keeper = argument;
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->should_stop) {
        drain(keeper);
        uint64_t now = os_now(CLOCK_MONOTONIC);
        if (now >= keeper->look_due)
            look(keeper, now);
        uint64_t soonest = os_now(CLOCK_MONOTONIC) + SHORTEST_PAUSE / 4;
        threads_wait_until(&keeper->stopped, &keeper->lock,
                           MAX(MIN(now + keeper->pause, keeper->look_due), soonest));
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

static void release(struct collector *keeper)
{
    wall_clear(&keeper->wall);
    walk_free(&keeper->walker);
    layout_free(&keeper->layout);
    queue_reader_close(&keeper->ring);
    reader_close(&keeper->host);
    if (keeper->fd >= 0) {
        ledger_unmap(&keeper->ledger);
        close(keeper->fd);
    }
    free(keeper);
}

static void prepare(struct collector *keeper, pid_t pid)
{
    const struct ledger_header *header = keeper->host.view.header;
    uint32_t depth = UNTRUSTED(header->depth);
    uint64_t tick = UNTRUSTED(header->tick);
    queue_reader_open(&keeper->ring, &keeper->host);
    layout_init(&keeper->layout, &keeper->ledger, &keeper->host, pid);
    keeper->walker = (struct walker){&keeper->layout, .depth = MIN(depth, (uint32_t)UINT16_MAX)};
    keeper->wall = (struct wall){pid, MAX(tick, MILLISECOND), &keeper->walker, &keeper->ring,
                                 .outlet = &keeper->outlet};
    keeper->round = ACQUIRE(&header->round);
    keeper->pause = LONGEST_PAUSE / 4;
    keeper->looked_at = os_now(CLOCK_MONOTONIC);
    keeper->look_due =
        header->events & EVENTS_WALL ? keeper->looked_at + keeper->wall.tick / 2 : OS_FOREVER;
}

struct collector *collector_start(int ledger, pid_t pid, time_sink *sink, void *argument)
{
    struct collector *keeper = NEW(struct collector, 1);
    pthread_mutex_init(&keeper->lock, NULL);
    pthread_cond_init(&keeper->stopped, NULL);
    keeper->outlet = (struct time_outlet){sink, .argument = argument};
    keeper->fd = ledger_create(&keeper->ledger, STACKS_MEMORY);
    if (keeper->fd >= 0 && reader_open(&keeper->host, ledger) == NULL) {
        prepare(keeper, pid);
        if (threads_start(&keeper->thread, keep_time, keeper))
            return keeper;
    }
    release(keeper);
    return NULL;
}

int collector_ledger(const struct collector *collector)
{
    return collector->fd;
}

void collector_flush(struct collector *collector)
{
    pthread_mutex_lock(&collector->lock);
    drain(collector);
    wall_settle(&collector->wall);
    pthread_mutex_unlock(&collector->lock);
}

uint64_t collector_losses(struct collector *collector, enum time_loss cause)
{
    pthread_mutex_lock(&collector->lock);
    uint64_t count =
        cause == TIME_BAD_RECORD ? collector->ring.damaged : collector->outlet.losses[cause];
    pthread_mutex_unlock(&collector->lock);
    return count;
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

#include "command/time/time_totals.h"

#include "common/base/options.h"

#include <string.h>

#define ALLOCATION_PAUSE (100 * MILLISECOND)

enum { MAX_SUMS = 1 << 20, MAX_NAMES = 1024, MAX_SLEEPERS = 1 << 16, ALLOCATIONS_AT_ONCE = 16 };

void time_totals_free_record(struct time_record *record)
{
    interner_free(&record->names);
    map_free(&record->by_key);
    free(record->sums.at);
    free(record->events.at);
    *record = (struct time_record){0};
}

static uint64_t cpu_time_of(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? os_now(clock) : 0;
}

/* Takes the lock, and drops the samples from before recording was last started. */
static void lock_current_round(struct time_totals *times)
{
    pthread_mutex_lock(&times->lock);
    uint32_t round = ACQUIRE(&times->header->round);
    if (round == times->round)
        return;
    times->round = round;
    times->cpu_at_start = cpu_time_of(times->pid);
    time_totals_free_record(&times->record);
    map_free(&times->sleeps);
}

static uint32_t name_of(struct time_record *record, const char *name)
{
    if (record->names.items.count >= MAX_NAMES && !interner_has(&record->names, name))
        name = "[other]";
    return interner_add(&record->names, name, strlen(name));
}

static void add_to_sum(struct time_record *record, struct time_key key, uint64_t duration)
{
    /* When the table is full, time under a new key goes to the unknown stack. */
    if (record->sums.count >= MAX_SUMS &&
        map_find(&record->by_key, hash_bytes(&key, sizeof key)) == 0)
        key = (struct time_key){key.kind, ROOT_UNKNOWN, key.name, 0};
    uint32_t *slot = map_slot(&record->by_key, hash_bytes(&key, sizeof key));
    if (*slot == 0) {
        *VECTOR_ADD(&record->sums) = (struct time_sum){key, 0};
        *slot = (uint32_t)record->sums.count;
    }
    record->sums.at[*slot - 1].duration += duration;
}

/* Returns its index. Once the ring is full, it replaces the oldest event. */
static uint32_t add_event(struct time_record *record, struct time_event event)
{
    uint32_t index = (uint32_t)(record->event_count++ % TIME_MAX_EVENTS);
    *(index < record->events.count ? &record->events.at[index] : VECTOR_ADD(&record->events)) =
        event;
    return index;
}

/* A long sleep is one event, however often it is seen. */
static void add_sleep(struct time_totals *times, struct time_event sleep)
{
    uint32_t index = map_find(&times->sleeps, sleep.thread);
    struct time_event *last = index != 0 ? &times->record.events.at[index - 1] : NULL;
    if (index != 0 && last->kind == EVENT_SLEEP && last->thread == sleep.thread &&
        last->stack == sleep.stack &&
        llabs(sleep.time - last->time - (int64_t)last->duration) < (int64_t)MILLISECOND / 2) {
        last->duration += sleep.duration;
        return;
    }
    if (times->sleeps.count >= MAX_SLEEPERS)
        map_free(&times->sleeps);
    *map_slot(&times->sleeps, sleep.thread) = add_event(&times->record, sleep) + 1;
}

static void add_sample(void *argument, const struct time_sample *sample)
{
    struct time_totals *times = argument;
    struct time_record *record = &times->record;
    lock_current_round(times);
    uint32_t name = name_of(record, sample->name);
    struct time_event event = {sample->time,
                               sample->duration,
                               sample->lock,
                               sample->kind == TIME_CPU    ? EVENT_CPU
                               : sample->kind == TIME_LOCK ? EVENT_LOCK
                                                           : EVENT_SLEEP,
                               sample->stack,
                               sample->thread,
                               name};
    if (sample->kind != TIME_LOCK)
        add_to_sum(record, (struct time_key){sample->kind, sample->stack, name, sample->labels},
                   sample->duration);
    if (sample->kind == TIME_ASLEEP)
        add_sleep(times, event);
    else if (sample->kind != TIME_RUNNING)
        add_event(record, event);
    record->cpu += sample->kind == TIME_CPU ? sample->duration : 0;
    pthread_mutex_unlock(&times->lock);
}

void time_totals_start(struct time_totals *times, const struct reader *host, pid_t pid)
{
    struct ledger_header *header = host->view.header;
    *times = (struct time_totals){.header = header, .pid = pid, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!(header->events & EVENTS_OF_TIME))
        return;
    host_code_init(&times->code, &times->reader, host, pid);
    times->cpu_at_start = cpu_time_of(pid);
    times->collector = collector_start(host->fd, pid, add_sample, times);
    if (times->collector != NULL &&
        reader_open(&times->reader, collector_ledger(times->collector)) != NULL)
        time_totals_stop(times);
}

void time_totals_stop(struct time_totals *times)
{
    if (times->collector == NULL)
        return;
    host_code_free(&times->code);
    reader_close(&times->reader);
    collector_stop(times->collector);
    times->collector = NULL;
    time_totals_free_record(&times->record);
    map_free(&times->sleeps);
    free(times->allocated.at);
}

struct site_growth {
    uint32_t site;
    uint64_t bytes;
};

/* Only the largest get an event. The bytes of the others wait for a later call. */
static void add_allocations(struct time_totals *times, const struct reader *host)
{
    struct site_growth largest[ALLOCATIONS_AT_ONCE + 1] = {0};
    while (times->allocated.count < host->counts[LEDGER_SITES])
        *VECTOR_ADD(&times->allocated) = 0;
    for (uint32_t index = 1; index < host->counts[LEDGER_SITES]; index++) {
        const struct ledger_site *site = reader_site(host, index);
        uint64_t space = site != NULL && site->kind == SITE_HEAP ? LOAD(&site->space) : 0;
        struct site_growth growth = {index, space - MIN(space, times->allocated.at[index])};
        size_t at = ALLOCATIONS_AT_ONCE;
        for (; at > 0 && largest[at - 1].bytes < growth.bytes; at--)
            largest[at] = largest[at - 1];
        largest[at] = growth;
    }
    int64_t now = (int64_t)os_now(CLOCK_REALTIME);
    lock_current_round(times);
    for (size_t i = 0; i < ALLOCATIONS_AT_ONCE && largest[i].bytes != 0; i++) {
        const struct ledger_site *site = reader_record(host, LEDGER_SITES, largest[i].site);
        char name[LEDGER_MAX_TEXT + 1];
        times->allocated.at[largest[i].site] += largest[i].bytes;
        add_event(
            &times->record,
            (struct time_event){now, 0, largest[i].bytes, EVENT_ALLOCATION, largest[i].site, 0,
                                name_of(&times->record, reader_text(host, site->thread, name))});
    }
    pthread_mutex_unlock(&times->lock);
}

void time_totals_observe(struct time_totals *times, const struct reader *host)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    if (times->collector == NULL || now < times->allocations_due)
        return;
    times->allocations_due = now + ALLOCATION_PAUSE;
    add_allocations(times, host);
}

void time_totals_copy(struct time_totals *times, const struct reader *host,
                      struct time_record *copy)
{
    uint64_t cpu = cpu_time_of(times->pid);
    collector_flush(times->collector);
    add_allocations(times, host);
    lock_current_round(times);
    const struct time_record *record = &times->record;
    *copy = (struct time_record){.event_count = record->event_count,
                                 .cpu = record->cpu,
                                 .kernel_cpu = cpu - MIN(cpu, times->cpu_at_start)};
    for (size_t i = 0; i < record->names.items.count; i++)
        interner_string(&copy->names, record->names.items.at[i].bytes);
    for (size_t i = 0; i < record->sums.count; i++)
        *VECTOR_ADD(&copy->sums) = record->sums.at[i];
    for (size_t i = 0; i < record->events.count; i++)
        *VECTOR_ADD(&copy->events) = record->events.at[i];
    pthread_mutex_unlock(&times->lock);
    reader_refresh(&times->reader);
}

uint64_t time_totals_cpu(struct time_totals *times)
{
    lock_current_round(times);
    uint64_t cpu = times->record.cpu;
    pthread_mutex_unlock(&times->lock);
    return cpu;
}

bool time_totals_name_frames(struct time_totals *times)
{
    enum { AT_ONCE = 256 };
    if (times->collector == NULL || reader_refresh(&times->reader) != 0)
        return false;
    host_code_open_modules(&times->code);
    unsigned count = 0;
    while (count < AT_ONCE && host_code_name_next_frame(&times->code))
        count++;
    return count > 0;
}

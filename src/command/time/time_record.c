#include "command/time/time_record.h"

#include "command/profile/profile.h"

#include <string.h>

enum { MAX_EVENTS = 100000, MAX_SUMS = 1 << 20, MAX_NAMES = 1024, MAX_SLEEPERS = 1 << 16 };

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
    uint32_t index = (uint32_t)(record->event_count++ % MAX_EVENTS);
    *(index < record->events.count ? &record->events.at[index] : VECTOR_ADD(&record->events)) =
        event;
    return index;
}

/* A long sleep is one event, however often it is seen. */
static void add_sleep(struct time_record *record, struct time_event sleep)
{
    uint32_t index = map_find(&record->sleeps, sleep.thread);
    struct time_event *last = index != 0 ? &record->events.at[index - 1] : NULL;
    if (index != 0 && last->kind == EVENT_SLEEP && last->thread == sleep.thread &&
        last->stack == sleep.stack &&
        llabs(sleep.time - last->time - (int64_t)last->duration) < (int64_t)MILLISECOND / 2) {
        last->duration += sleep.duration;
        return;
    }
    if (record->sleeps.count >= MAX_SLEEPERS)
        map_free(&record->sleeps);
    *map_slot(&record->sleeps, sleep.thread) = add_event(record, sleep) + 1;
}

void time_record_add_sample(struct time_record *record, const struct time_sample *sample)
{
    static const uint32_t event_kinds[] = {[TIME_CPU] = EVENT_CPU,
                                           [TIME_ASLEEP] = EVENT_SLEEP,
                                           [TIME_LOCK] = EVENT_LOCK,
                                           [TIME_ALLOCATION] = EVENT_ALLOCATION};
    uint32_t name = name_of(record, sample->name);
    struct time_event event = {
        sample->time,  sample->duration, sample->amount, event_kinds[sample->kind],
        sample->stack, sample->thread,   name,           sample->stamp};
    if (sample->kind != TIME_LOCK && sample->kind != TIME_ALLOCATION)
        add_to_sum(record, (struct time_key){sample->kind, sample->stack, name, sample->labels},
                   sample->duration);
    if (sample->kind == TIME_ASLEEP)
        add_sleep(record, event);
    else if (sample->kind != TIME_RUNNING)
        add_event(record, event);
    record->cpu += sample->kind == TIME_CPU ? sample->duration : 0;
}

void time_record_count_unwind(struct time_record *record, enum ledger_root root)
{
    record->losses[TIME_NO_UNWIND_INFO] += root == ROOT_INCOMPLETE;
    record->losses[TIME_STACK_CUT] += root == ROOT_TRUNCATED;
    record->losses[TIME_NO_STACK] += root == ROOT_UNKNOWN;
}

struct time_record time_record_copy(const struct time_record *record)
{
    struct time_record copy = {.event_count = record->event_count, .cpu = record->cpu};
    memcpy(copy.losses, record->losses, sizeof copy.losses);
    VECTOR_FOR_EACH (name, &record->names.items)
        interner_string(&copy.names, name->bytes);
    VECTOR_FOR_EACH (sum, &record->sums)
        *VECTOR_ADD(&copy.sums) = *sum;
    VECTOR_FOR_EACH (event, &record->events)
        *VECTOR_ADD(&copy.events) = *event;
    return copy;
}

void time_record_free(struct time_record *record)
{
    interner_free(&record->names);
    map_free(&record->by_key);
    map_free(&record->sleeps);
    free(record->sums.at);
    free(record->events.at);
    *record = (struct time_record){0};
}

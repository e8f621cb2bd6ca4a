#include "command/history/ages.h"

#include "common/base/assert.h"

#include <string.h>

#define MIN_GAP (10 * MILLISECOND)
enum { GAPS_IN_AGE = 100 };
enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

uint32_t ages_seconds(unsigned age_class)
{
    static const uint32_t seconds[AGE_CLASSES] = {
        0,          1,          2,           5,           10,      30,       MINUTE,
        2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR,    2 * HOUR, 6 * HOUR,
        12 * HOUR,  DAY,        2 * DAY,     7 * DAY,     30 * DAY};
    ASSERT(age_class >= 1 && age_class <= AGE_CLASSES);
    return seconds[age_class - 1];
}

/* The gap that dropping `start` would leave, for its age: old blocks need less precision. */
static double gap_if_dropped(const struct journal_epoch *start, int64_t now)
{
    return (double)(start[1].time - start[-1].time) /
           (double)(MAX(now - start[1].time, 0) + (int64_t)SECOND);
}

void ages_add(struct ages *ages, struct journal_epoch start)
{
    *VECTOR_ADD(&ages->starts) = start;
    struct journal_epoch *starts = ages->starts.at;
    if (ages->starts.count <= AGES_MAX_EPOCHS)
        return;
    size_t best = 1;
    for (size_t i = 2; i + 1 < ages->starts.count; i++)
        if (gap_if_dropped(&starts[i], start.time) < gap_if_dropped(&starts[best], start.time))
            best = i;
    memmove(&starts[best], &starts[best + 1], (--ages->starts.count - best) * sizeof *starts);
}

void ages_start_epoch(struct ages *ages, struct ledger_header *header)
{
    uint32_t epoch = atomic_fetch_add(&header->epoch, 2) + 2;
    uint64_t now = os_now(CLOCK_REALTIME);
    ages_add(ages, (struct journal_epoch){(int64_t)now, epoch});
    uint64_t age = now - MIN(now, LOAD(&header->round_started));
    ages->due = os_now(CLOCK_MONOTONIC) + MIN(MAX(MIN_GAP, age / GAPS_IN_AGE), SECOND);
}

uint32_t ages_epoch_at(const struct ages *ages, int64_t time)
{
    uint64_t epoch = 0;
    for (size_t i = 0; i < ages->starts.count && ages->starts.at[i].time <= time; i++)
        epoch = ages->starts.at[i].epoch;
    return (uint32_t)epoch;
}

struct age_scale ages_scale(const struct ages *ages, int64_t now)
{
    struct age_scale scale = {0};
    for (unsigned i = 1; i < AGE_CLASSES; i++)
        scale.epochs[i] =
            ages_epoch_at(ages, (int64_t)((uint64_t)now - ages_seconds(i + 1) * SECOND));
    return scale;
}

#include "command/history/ages.h"

#include <string.h>

#define SHORTEST_GAP (10 * MILLISECOND)
enum { MOST_TICKS = 500, GAPS_IN_AGE = 100 };
enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

uint32_t ages_seconds(unsigned age_class)
{
    static const uint32_t seconds[AGE_CLASSES] = {
        0,          1,          2,           5,           10,      30,       MINUTE,
        2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR,    2 * HOUR, 6 * HOUR,
        12 * HOUR,  DAY,        2 * DAY,     7 * DAY,     30 * DAY};
    return seconds[age_class - 1];
}

static double worth_of(const struct journal_tick *tick, int64_t now)
{
    return (double)(tick[1].time - tick[-1].time) /
           (double)(MAX(now - tick[1].time, 0) + (int64_t)SECOND);
}

void ages_tick(struct ages *ages, struct ledger_header *header)
{
    uint32_t epoch = atomic_fetch_add(&header->epoch, 2) + 2;
    int64_t now = (int64_t)os_now(CLOCK_REALTIME);
    *VECTOR_ADD(&ages->ticks) = (struct journal_tick){now, epoch};
    struct journal_tick *ticks = ages->ticks.at;
    uint64_t age = (uint64_t)now - MIN((uint64_t)now, LOAD(&header->round_started));
    ages->due = os_now(CLOCK_MONOTONIC) + MIN(MAX(SHORTEST_GAP, age / GAPS_IN_AGE), SECOND);
    if (ages->ticks.count <= MOST_TICKS)
        return;
    size_t least = 1;
    for (size_t i = 2; i + 1 < ages->ticks.count; i++)
        if (worth_of(&ticks[i], now) < worth_of(&ticks[least], now))
            least = i;
    memmove(&ticks[least], &ticks[least + 1], (--ages->ticks.count - least) * sizeof *ticks);
}

uint32_t ages_epoch_at(const struct ages *ages, int64_t time)
{
    uint64_t epoch = 0;
    for (size_t i = 0; i < ages->ticks.count && ages->ticks.at[i].time <= time; i++)
        epoch = ages->ticks.at[i].epoch;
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

void ages_save(const struct ages *ages, struct journal *journal)
{
    struct journal_tick *ticks =
        journal_add(journal, JOURNAL_TICKS, ages->ticks.count, sizeof *ticks);
    for (size_t i = 0; i < ages->ticks.count; i++)
        ticks[i] = ages->ticks.at[i];
}

void ages_restore(struct ages *ages, const struct journal *journal)
{
    size_t count;
    const struct journal_tick *ticks = journal_find(journal, JOURNAL_TICKS, &count, sizeof *ticks);
    for (size_t i = 0; i < MIN(count, (size_t)MOST_TICKS); i++)
        *VECTOR_ADD(&ages->ticks) = ticks[i];
}

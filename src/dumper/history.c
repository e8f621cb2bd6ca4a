#include "dumper/history.h"

#include "dumper/snapshot.h"

#include <string.h>

/* Points come less often as the host ages, and never take more than a small part of a core. */
#define SHORTEST_GAP (10 * MILLISECOND)
enum { GAPS_IN_AGE = 100, GAP_PER_COST = 50 };

static void tally_block(void *argument, const struct live_block *block)
{
    struct history *history = argument;
    if (UNLIKELY(block->site >= history->by_site.count)) {
        size_t more = block->site + 1 - history->by_site.count;
        memset(VECTOR_EXTEND(&history->by_site, more), 0, more * sizeof(uint64_t));
    }
    if (history->by_site.at[block->site] == 0 && block->space != 0)
        *VECTOR_ADD(&history->live_sites) = block->site;
    history->by_site.at[block->site] += block->space;
}

/* Keeps the shares sorted, largest first. */
static void offer(struct history_point *point, struct share share)
{
    point->total = (int64_t)((uint64_t)point->total + (uint64_t)share.bytes);
    size_t at = MIN(point->count, (size_t)HISTORY_SITES - 1);
    if (share.bytes <= 0 ||
        (point->count == HISTORY_SITES && share.bytes <= point->shares[at].bytes))
        return;
    point->count = at + 1;
    for (; at > 0 && point->shares[at - 1].bytes < share.bytes; at--)
        point->shares[at] = point->shares[at - 1];
    point->shares[at] = share;
}

/* Drops one of the two points that lie closest, and keeps the higher. */
static void thin(struct history *history)
{
    struct history_point *points = history->points.at;
    size_t best = 1;
    for (size_t i = 2; i + 2 < history->points.count; i++)
        if (points[i + 2].time - points[i - 1].time < points[best + 2].time - points[best - 1].time)
            best = i;
    best += points[best + 1].total < points[best].total;
    memmove(&points[best], &points[best + 1], (--history->points.count - best) * sizeof *points);
}

void history_observe(struct history *history, struct reader *reader)
{
    uint64_t start = os_now(CLOCK_THREAD_CPUTIME_ID);
    struct history_point point = {.time = (int64_t)os_now(CLOCK_REALTIME)};
    int error = reader_snapshot(reader, tally_block, history);
    for (size_t i = 0; i < history->live_sites.count; i++) {
        uint32_t index = history->live_sites.at[i];
        const struct ledger_site *site = reader_record(reader, LEDGER_SITES, index);
        offer(&point, (struct share){site != NULL ? ACQUIRE(&site->context) : 0,
                                     (int64_t)history->by_site.at[index]});
        history->by_site.at[index] = 0;
    }
    history->live_sites.count = 0;
    if (error == 0)
        *VECTOR_ADD(&history->points) = point;
    if (history->points.count > HISTORY_POINTS)
        thin(history);

    uint64_t cost = os_now(CLOCK_THREAD_CPUTIME_ID) - start;
    uint64_t now = os_now(CLOCK_MONOTONIC);
    history->started = history->started != 0 ? history->started : now;
    history->due =
        now + MAX(MAX(SHORTEST_GAP, (now - history->started) / GAPS_IN_AGE), cost * GAP_PER_COST);
}

static void add_point(struct profile *profile, const struct history_point *point)
{
    profile_add_moment(profile, point->time, point->total, 0);
    for (size_t i = 0; i < point->count; i++)
        if (point->shares[i].stack > ROOT_COMPLETE &&
            point->shares[i].stack < profile->stacks.count)
            profile_add_share(profile, point->shares[i]);
}

void history_add_to(const struct history *history, struct profile *profile)
{
    add_point(profile, &(struct history_point){.time = profile_start(profile)});
    for (size_t i = 0; i < history->points.count; i++)
        add_point(profile, &history->points.at[i]);
    /* A site's samples follow each other, one for each size class. */
    struct history_point now = {.time = profile->time};
    struct share share = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        if (profile->samples.at[i].stack != share.stack) {
            offer(&now, share);
            share = (struct share){profile->samples.at[i].stack, 0};
        }
        share.bytes = profile_sum(share.bytes, profile_values(profile, i)[INUSE_SPACE]);
    }
    offer(&now, share);
    add_point(profile, &now);
}

void history_free(struct history *history)
{
    free(history->points.at);
    free(history->by_site.at);
    free(history->live_sites.at);
}

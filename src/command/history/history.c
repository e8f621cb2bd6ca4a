#include "command/history/history.h"

#include <string.h>

/* Points come less often as the host ages, and never take more than a small part of a core. */
#define SHORTEST_GAP (10 * MILLISECOND)
#define LONGEST_GAP (30 * SECOND)
enum { GAPS_IN_AGE = 100, GAP_PER_COST = 50 };

enum frame_kind { FRAME_UNSEEN, FRAME_WRAPPER, FRAME_CALLER };
enum { LONGEST_ORIGIN = 64 };

static uint32_t *entry_of(index_list *list, uint32_t index)
{
    if (UNLIKELY(index >= list->count)) {
        size_t more = index + 1 - list->count;
        memset(VECTOR_EXTEND(list, more), 0, more * sizeof *list->at);
    }
    return &list->at[index];
}

static bool is_wrapper(struct history *history, uint32_t frame)
{
    uint32_t *kind = entry_of(&history->kind_of_frame, frame);
    if (*kind == FRAME_UNSEEN)
        *kind = host_code_is_wrapper(history->code, frame) ? FRAME_WRAPPER : FRAME_CALLER;
    return *kind == FRAME_WRAPPER;
}

uint32_t history_origin_of(struct history *history, uint32_t context)
{
    const struct reader *reader = history->code->reader;
    uint32_t frames[LONGEST_ORIGIN];
    uint32_t leaf = context;
    size_t count = 0;
    for (const struct ledger_node *node;
         count < LONGEST_ORIGIN && context != ROOT_COMPLETE &&
         (node = reader_record(reader, LEDGER_CONTEXTS, context)) != NULL;
         context = node->parent) {
        uint32_t frame = ACQUIRE(&node->key);
        frames[count++] = frame < reader->counts[LEDGER_FRAMES] ? frame : ROOT_UNKNOWN;
        if (!is_wrapper(history, frames[count - 1]))
            break;
    }
    uint32_t origin = interner_add(&history->origins, frames, count * sizeof *frames);
    if (origin == history->bytes.count) {
        *VECTOR_ADD(&history->bytes) = 0;
        *VECTOR_ADD(&history->context_of_origin) = leaf;
    }
    return origin;
}

void history_count(struct history *history, uint32_t site, uint64_t bytes)
{
    if (UNLIKELY(site >= history->bytes_of_site.count)) {
        size_t more = site + 1 - history->bytes_of_site.count;
        memset(VECTOR_EXTEND(&history->bytes_of_site, more), 0, more * sizeof(uint64_t));
    }
    history->bytes_of_site.at[site] += bytes;
}

static void tally_block(void *argument, const struct live_block *block)
{
    history_count(argument, block->site, block->space);
}

static void tally_sites(struct history *history, bool with_tracks)
{
    host_code_open_modules(history->code);
    for (uint32_t index = 1; index < history->bytes_of_site.count; index++) {
        uint64_t bytes = history->bytes_of_site.at[index];
        const struct ledger_site *site =
            bytes != 0 ? reader_site(history->code->reader, index) : NULL;
        history->bytes_of_site.at[index] = 0;
        if (site == NULL)
            continue;
        uint32_t context = ACQUIRE(&site->context);
        if (with_tracks)
            stack_history_count(&history->tracks, context, bytes);
        if (site->kind != SITE_HEAP)
            continue;
        uint32_t *origin = entry_of(&history->origin_of_site, index);
        if (*origin == 0)
            *origin = 1 + history_origin_of(history, context);
        history->bytes.at[*origin - 1] =
            profile_sum(history->bytes.at[*origin - 1], (int64_t)bytes);
    }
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

static struct history_point collect(struct history *history, int64_t time)
{
    struct history_point point = {.time = time};
    for (uint32_t origin = 0; origin < history->bytes.count; origin++) {
        offer(&point, (struct share){origin, history->bytes.at[origin]});
        history->bytes.at[origin] = 0;
    }
    return point;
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

void history_init(struct history *history, struct host_code *code)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    *history = (struct history){.code = code, .started = now, .due = now + SHORTEST_GAP};
}

void history_follow_round(struct history *history)
{
    if (history->round == history->code->reader->round)
        return;
    history->round = history->code->reader->round;
    history->points.count = 0;
    stack_history_free(&history->tracks);
    history->started = os_now(CLOCK_MONOTONIC);
}

void history_observe(struct history *history, struct reader *reader)
{
    uint64_t start = os_now(CLOCK_THREAD_CPUTIME_ID);
    int64_t time = (int64_t)os_now(CLOCK_REALTIME);
    int error = reader_begin_snapshot(reader);
    if (error == 0)
        reader_visit_kinds(
            reader,
            (struct reader_visitors){{[CELL_HEAP] = tally_block, [CELL_POOL] = tally_block}},
            history);
    reader_end_snapshot(reader);
    history_follow_round(history);
    if (error == 0) {
        tally_sites(history, true);
        *VECTOR_ADD(&history->points) = collect(history, time);
        stack_history_close_point(&history->tracks, time);
    }
    if (history->points.count > HISTORY_POINTS)
        thin(history);

    uint64_t cost = os_now(CLOCK_THREAD_CPUTIME_ID) - start;
    uint64_t now = os_now(CLOCK_MONOTONIC);
    history->due =
        now + MAX(MIN(MAX(SHORTEST_GAP, (now - history->started) / GAPS_IN_AGE), LONGEST_GAP),
                  cost * GAP_PER_COST);
}

static uint32_t add_stack(const struct history *history, struct profile *profile, uint32_t origin)
{
    const struct interned *frames = &history->origins.items.at[origin];
    uint32_t stack = 0;
    for (size_t i = frames->size / sizeof(uint32_t); i-- > 0;) {
        uint32_t location =
            host_code_add_location(history->code, profile, ((const uint32_t *)frames->bytes)[i]);
        *VECTOR_ADD(&profile->stacks) = (struct stack){stack, location};
        stack = (uint32_t)profile->stacks.count - 1;
    }
    return stack;
}

/* `last` may be NULL. */
static void add_points(const struct history *history, struct profile *profile,
                       const struct history_point *last)
{
    uint32_t *stacks = NEW(uint32_t, history->bytes.count);
    profile_add_moment(profile, profile_start(profile), 0, 0);
    for (size_t i = 0; i < history->points.count + (last != NULL); i++) {
        const struct history_point *point =
            i < history->points.count ? &history->points.at[i] : last;
        profile_add_moment(profile, point->time, point->total, 0);
        for (const struct share *share = point->shares; share != point->shares + point->count;
             share++) {
            if (stacks[share->stack] == 0)
                stacks[share->stack] = add_stack(history, profile, share->stack);
            profile_add_share(profile, (struct share){stacks[share->stack], share->bytes});
        }
    }
    free(stacks);
}

void history_add_to(struct history *history, struct profile *profile)
{
    tally_sites(history, false);
    struct history_point now = collect(history, profile->time);
    add_points(history, profile, &now);
}

void history_add_past_to(const struct history *history, struct profile *profile)
{
    add_points(history, profile, NULL);
}

_Static_assert((int)JOURNAL_SHARES == (int)HISTORY_SITES, "a point fits its record");

void history_save(const struct history *history, struct journal *journal)
{
    journal->round = history->round;
    stack_history_save(&history->tracks, journal);
    ages_save(&history->ages, journal);
    struct journal_point *records =
        journal_add(journal, JOURNAL_POINTS, history->points.count, sizeof *records);
    for (size_t i = 0; i < history->points.count; i++) {
        const struct history_point *point = &history->points.at[i];
        records[i].time = point->time;
        records[i].total = point->total;
        for (size_t j = 0; j < point->count; j++) {
            records[i].contexts[j] = history->context_of_origin.at[point->shares[j].stack];
            records[i].bytes[j] = point->shares[j].bytes;
        }
    }
}

void history_restore(struct history *history, const struct journal *journal)
{
    history->round = journal->round;
    stack_history_restore(&history->tracks, journal);
    ages_restore(&history->ages, journal);
    host_code_open_modules(history->code);
    size_t count;
    const struct journal_point *records =
        journal_find(journal, JOURNAL_POINTS, &count, sizeof *records);
    for (size_t i = 0; i < MIN(count, (size_t)HISTORY_POINTS); i++) {
        struct history_point point = {.time = records[i].time, .total = records[i].total};
        for (; point.count < HISTORY_SITES && records[i].bytes[point.count] > 0; point.count++)
            point.shares[point.count] =
                (struct share){history_origin_of(history, records[i].contexts[point.count]),
                               records[i].bytes[point.count]};
        *VECTOR_ADD(&history->points) = point;
    }
}

void history_free(struct history *history)
{
    free(history->context_of_origin.at);
    free(history->points.at);
    free(history->bytes_of_site.at);
    free(history->ages.ticks.at);
    stack_history_free(&history->tracks);
    free(history->origin_of_site.at);
    free(history->kind_of_frame.at);
    free(history->bytes.at);
    interner_free(&history->origins);
}

#include "command/history/stack_history.h"

#include <string.h>

enum { MOST_TRACKS = 1 << 18 };

/* Spans are about even in a short life. In a long one they widen with their age beyond this. */
#define RECENT (600 * SECOND)

void stack_history_count(struct stack_history *tracks, uint32_t context, uint64_t bytes)
{
    uint32_t track = map_find(&tracks->by_context, context);
    if (track == 0 && tracks->contexts.count < MOST_TRACKS) {
        *VECTOR_ADD(&tracks->contexts) = context;
        *VECTOR_ADD(&tracks->bytes) = 0;
        track = *map_slot(&tracks->by_context, context) = (uint32_t)tracks->contexts.count;
    }
    if (track != 0)
        tracks->bytes.at[track - 1] += bytes;
}

/* How wide it would be together with the next, for its age. */
static double width_of_pair(const struct stack_history *tracks, size_t index)
{
    const struct track_span *spans = tracks->spans.at;
    int64_t now = spans[tracks->spans.count - 1].time.to;
    int64_t end = spans[index + 2].time.from;
    return (double)(end - spans[index].time.from) /
           ((double)(now - end) + MIN((double)(now - spans[0].time.from), (double)RECENT) + 1);
}

static void join_narrowest(struct stack_history *tracks)
{
    size_t best = 0;
    for (size_t i = 1; i + 2 < tracks->spans.count; i++)
        if (width_of_pair(tracks, i) < width_of_pair(tracks, best))
            best = i;
    struct track_span *span = &tracks->spans.at[best];
    for (size_t i = 0; i < span->count; i++)
        span->floors[i] = MIN(span->floors[i], span[1].floors[i]);
    span->time.to = span[1].time.to;
    free(span[1].floors);
    memmove(span + 1, span + 2, (--tracks->spans.count - best - 1) * sizeof *span);
}

void stack_history_close_point(struct stack_history *tracks, int64_t time)
{
    struct track_span span = {{time, time}, tracks->bytes.count, NEW(float, tracks->bytes.count)};
    for (size_t i = 0; i < span.count; i++) {
        span.floors[i] = (float)tracks->bytes.at[i];
        tracks->bytes.at[i] = 0;
    }
    *VECTOR_ADD(&tracks->spans) = span;
    if (tracks->spans.count > TREND_MOST_SPANS)
        join_narrowest(tracks);
}

bool stack_history_read(const struct stack_history *tracks, uint32_t context,
                        struct trend_evidence *evidence)
{
    uint32_t track = map_find(&tracks->by_context, context);
    for (size_t i = 0; i < evidence->count; i++) {
        const struct track_span *span = &tracks->spans.at[i];
        evidence->floors[i] = track != 0 && track <= span->count ? span->floors[track - 1] : 0;
    }
    return track != 0 || tracks->contexts.count < MOST_TRACKS;
}

void stack_history_save(const struct stack_history *tracks, struct journal *journal)
{
    size_t count = ROUND_UP(tracks->contexts.count, 2);
    uint32_t *contexts = journal_add(journal, JOURNAL_TRACKS, count, sizeof *contexts);
    for (size_t i = 0; i < tracks->contexts.count; i++)
        contexts[i] = tracks->contexts.at[i];
    struct journal_span *times =
        journal_add(journal, JOURNAL_SPANS, tracks->spans.count, sizeof *times);
    for (size_t i = 0; i < tracks->spans.count; i++)
        times[i] = tracks->spans.at[i].time;
    float *floors =
        journal_add(journal, JOURNAL_FLOORS, tracks->spans.count * count, sizeof *floors);
    for (size_t i = 0; i < tracks->spans.count; i++)
        memcpy(floors + i * count, tracks->spans.at[i].floors,
               tracks->spans.at[i].count * sizeof *floors);
}

void stack_history_restore(struct stack_history *tracks, const struct journal *journal)
{
    size_t count;
    size_t span_count;
    size_t floor_count;
    const uint32_t *contexts = journal_find(journal, JOURNAL_TRACKS, &count, sizeof *contexts);
    const struct journal_span *times =
        journal_find(journal, JOURNAL_SPANS, &span_count, sizeof *times);
    const float *floors = journal_find(journal, JOURNAL_FLOORS, &floor_count, sizeof *floors);
    if (span_count > TREND_MOST_SPANS || floor_count != span_count * count)
        return;
    for (size_t i = 0; i < count; i++) {
        *VECTOR_ADD(&tracks->contexts) = contexts[i];
        *map_slot(&tracks->by_context, contexts[i]) = (uint32_t)i + 1;
    }
    for (size_t i = 0; i < span_count; i++) {
        struct track_span span = {times[i], count, NEW(float, count)};
        for (size_t j = 0; j < count; j++)
            span.floors[j] = floors[i * count + j] > 0 ? MIN(floors[i * count + j], 1e18F) : 0;
        *VECTOR_ADD(&tracks->spans) = span;
    }
}

void stack_history_free(struct stack_history *tracks)
{
    for (size_t i = 0; i < tracks->spans.count; i++)
        free(tracks->spans.at[i].floors);
    free(tracks->spans.at);
    free(tracks->contexts.at);
    free(tracks->bytes.at);
    map_free(&tracks->by_context);
    *tracks = (struct stack_history){0};
}

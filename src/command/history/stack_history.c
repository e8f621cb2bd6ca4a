#include "command/history/stack_history.h"

#include "common/base/assert.h"

#include <string.h>

enum { MAX_STACKS = 1 << 18 };

/* Spans are about equally wide in a shorter life than this. In a longer one, old ones are wider. */
#define RECENT (600 * SECOND)

void stack_history_count(struct stack_history *stacks, uint32_t context, uint64_t bytes)
{
    uint32_t number = map_find(&stacks->by_context, context);
    if (number == 0 && stacks->contexts.count < MAX_STACKS) {
        *VECTOR_ADD(&stacks->contexts) = context;
        *VECTOR_ADD(&stacks->bytes) = 0;
        number = *map_slot(&stacks->by_context, context) = (uint32_t)stacks->contexts.count;
    }
    if (number != 0)
        stacks->bytes.at[number - 1] += bytes;
}

/* The width of a span together with the next, relative to their age. */
static double width_of_pair(const struct stack_history *stacks, size_t index)
{
    const struct stack_span *spans = stacks->spans.at;
    int64_t now = spans[stacks->spans.count - 1].time.to;
    int64_t end = spans[index + 2].time.from;
    return (double)(end - spans[index].time.from) /
           ((double)(now - end) + MIN((double)(now - spans[0].time.from), (double)RECENT) + 1);
}

static void join_narrowest(struct stack_history *stacks)
{
    size_t best = 0;
    for (size_t i = 1; i + 2 < stacks->spans.count; i++)
        if (width_of_pair(stacks, i) < width_of_pair(stacks, best))
            best = i;
    struct stack_span *span = &stacks->spans.at[best];
    for (size_t i = 0; i < span->count; i++)
        span->minima[i] = MIN(span->minima[i], span[1].minima[i]);
    span->time.to = span[1].time.to;
    free(span[1].minima);
    memmove(span + 1, span + 2, (--stacks->spans.count - best - 1) * sizeof *span);
}

void stack_history_end_point(struct stack_history *stacks, int64_t time)
{
    struct stack_span span = {{time, time}, stacks->bytes.count, NEW(float, stacks->bytes.count)};
    for (size_t i = 0; i < span.count; i++) {
        span.minima[i] = (float)stacks->bytes.at[i];
        stacks->bytes.at[i] = 0;
    }
    *VECTOR_ADD(&stacks->spans) = span;
    if (stacks->spans.count > TREND_MAX_SPANS)
        join_narrowest(stacks);
}

bool stack_history_read(const struct stack_history *stacks, uint32_t context,
                        struct trend_evidence *evidence)
{
    uint32_t number = map_find(&stacks->by_context, context);
    evidence->count = stacks->spans.count;
    ASSERT(evidence->count <= TREND_MAX_SPANS);
    for (size_t i = 0; i < evidence->count; i++) {
        const struct stack_span *span = &stacks->spans.at[i];
        evidence->minima[i] = number != 0 && number <= span->count ? span->minima[number - 1] : 0;
    }
    return number != 0 || stacks->contexts.count < MAX_STACKS;
}

void stack_history_save(const struct stack_history *stacks, struct journal *journal)
{
    size_t count = ROUND_UP(stacks->contexts.count, 2); /* as the section is padded */
    journal_add(journal, JOURNAL_STACKS, stacks->contexts.at,
                stacks->contexts.count * sizeof(uint32_t));
    struct journal_span *times =
        journal_add(journal, JOURNAL_SPANS, NULL, stacks->spans.count * sizeof *times);
    for (size_t i = 0; i < stacks->spans.count; i++)
        times[i] = stacks->spans.at[i].time;
    float *minima =
        journal_add(journal, JOURNAL_MINIMA, NULL, stacks->spans.count * count * sizeof *minima);
    for (size_t i = 0; i < stacks->spans.count; i++)
        memcpy(minima + i * count, stacks->spans.at[i].minima,
               stacks->spans.at[i].count * sizeof *minima);
}

void stack_history_restore(struct stack_history *stacks, const struct journal *journal)
{
    size_t count;
    size_t span_count;
    size_t minima_count;
    const uint32_t *contexts = journal_find(journal, JOURNAL_STACKS, &count, sizeof *contexts);
    const struct journal_span *times =
        journal_find(journal, JOURNAL_SPANS, &span_count, sizeof *times);
    const float *minima = journal_find(journal, JOURNAL_MINIMA, &minima_count, sizeof *minima);
    if (span_count > TREND_MAX_SPANS || minima_count != span_count * count)
        return;
    for (size_t i = 0; i < count; i++) {
        *VECTOR_ADD(&stacks->contexts) = contexts[i];
        *map_slot(&stacks->by_context, contexts[i]) = (uint32_t)i + 1;
    }
    for (size_t i = 0; i < span_count; i++) {
        struct stack_span span = {times[i], count, NEW(float, count)};
        for (size_t j = 0; j < count; j++)
            span.minima[j] = minima[i * count + j] > 0 ? MIN(minima[i * count + j], 1e18F) : 0;
        *VECTOR_ADD(&stacks->spans) = span;
    }
}

void stack_history_free(struct stack_history *stacks)
{
    VECTOR_FOR_EACH (span, &stacks->spans)
        free(span->minima);
    free(stacks->spans.at);
    free(stacks->contexts.at);
    free(stacks->bytes.at);
    map_free(&stacks->by_context);
    *stacks = (struct stack_history){0};
}

void stack_history_repeat(struct stack_history *stacks, int64_t time)
{
    if (stacks->spans.count == 0)
        return;
    /* The latest span is never joined with another, so it holds the latest point. */
    const struct stack_span *latest = &stacks->spans.at[stacks->spans.count - 1];
    for (size_t i = 0; i < latest->count; i++)
        stacks->bytes.at[i] = (uint64_t)MIN(latest->minima[i], 1e18F);
    stack_history_end_point(stacks, time);
}

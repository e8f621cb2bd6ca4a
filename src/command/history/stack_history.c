#include "command/history/stack_history.h"

#include "common/base/assert.h"

#include <string.h>

enum { MAX_STACKS = 1 << 18, CROWDED = MAX_STACKS / 4, MIN_TO_TIDY = 1024 };

/* Spans are about equally wide in a shorter life than this. In a longer one, old ones are wider. */
#define RECENT (600 * SECOND)

static bool has_stamp(const struct stack_history *stacks, uint32_t number, uint32_t stamp)
{
    return stacks->stamps.at[number - 1] == stamp || stacks->stamps.at[number - 1] == 0;
}

static uint32_t add_stack(struct stack_history *stacks, uint32_t context, uint32_t stamp)
{
    *VECTOR_ADD(&stacks->contexts) = context;
    *VECTOR_ADD(&stacks->stamps) = stamp;
    *VECTOR_ADD(&stacks->bytes) = 0;
    return numbering_add(&stacks->by_context, context & ~STACK_HISTORY_GAP);
}

void stack_history_count(struct stack_history *stacks, struct stack_id stack, uint64_t bytes)
{
    uint32_t context = stack.context | (stacks->was_full ? STACK_HISTORY_GAP : 0);
    uint32_t number = numbering_find(&stacks->by_context, stack.context);
    if (number == 0 && stacks->contexts.count >= MAX_STACKS) {
        stacks->is_full = true;
        return;
    }
    if (number == 0) {
        number = add_stack(stacks, context, stack.stamp);
    } else if (!has_stamp(stacks, number, stack.stamp)) {
        /* The context has been reused for another stack. */
        stacks->contexts.at[number - 1] = context;
        VECTOR_FOR_EACH (span, &stacks->spans) {
            float *minimum = sparse_floats_find(&span->minima, number - 1);
            if (minimum != NULL)
                *minimum = 0;
        }
    }
    stacks->stamps.at[number - 1] = stack.stamp;
    stacks->bytes.at[number - 1] += bytes;
}

static bool is_worth_keeping(const struct stack_history *stacks, size_t index)
{
    if (stacks->bytes.at[index] != 0 || stacks->contexts.count >= CROWDED)
        return stacks->bytes.at[index] != 0;
    VECTOR_FOR_EACH (span, &stacks->spans)
        if (sparse_floats_at(&span->minima, index) != 0)
            return true;
    return stacks->contexts.at[index] & STACK_HISTORY_GAP;
}

static void replace_minima(struct stack_span *span, const float *minima, size_t count)
{
    sparse_floats_free(&span->minima);
    span->minima = sparse_floats_of(minima, count);
}

/* Forgets stacks that hold nothing in the point that is being taken. */
static void tidy(struct stack_history *stacks)
{
    AUTO_FREE VECTOR(uint32_t) kept = {0};
    for (uint32_t i = 0; i < stacks->contexts.count; i++)
        if (is_worth_keeping(stacks, i))
            *VECTOR_ADD(&kept) = i;
    stacks->count_to_tidy_at = MIN(2 * kept.count, (size_t)MAX_STACKS);
    if (kept.count == stacks->contexts.count)
        return;
    AUTO_FREE float *minima = NEW(float, kept.count);
    VECTOR_FOR_EACH (span, &stacks->spans) {
        size_t count = 0;
        for (; count < kept.count && kept.at[count] < span->minima.count; count++)
            minima[count] = sparse_floats_at(&span->minima, kept.at[count]);
        replace_minima(span, minima, count);
    }
    numbering_free(&stacks->by_context);
    stacks->contexts.count = stacks->stamps.count = stacks->bytes.count = 0;
    VECTOR_FOR_EACH (index, &kept) {
        uint64_t bytes = stacks->bytes.at[*index];
        uint32_t number = add_stack(stacks, stacks->contexts.at[*index], stacks->stamps.at[*index]);
        stacks->bytes.at[number - 1] = bytes;
    }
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
    AUTO_FREE float *minima = NEW(float, span->minima.count);
    for (size_t i = 0; i < span->minima.count; i++) {
        float earlier = sparse_floats_at(&span->minima, i);
        minima[i] = earlier != 0 ? MIN(earlier, sparse_floats_at(&span[1].minima, i)) : 0;
    }
    replace_minima(span, minima, span->minima.count);
    span->time.to = span[1].time.to;
    sparse_floats_free(&span[1].minima);
    memmove(span + 1, span + 2, (--stacks->spans.count - best - 1) * sizeof *span);
}

void stack_history_end_point(struct stack_history *stacks, int64_t time)
{
    if (stacks->contexts.count >= MAX(stacks->count_to_tidy_at, (size_t)MIN_TO_TIDY))
        tidy(stacks);
    stacks->was_full = stacks->is_full;
    stacks->is_full = false;
    AUTO_FREE float *minima = NEW(float, stacks->bytes.count);
    for (size_t i = 0; i < stacks->bytes.count; i++) {
        minima[i] = (float)stacks->bytes.at[i];
        stacks->bytes.at[i] = 0;
    }
    *VECTOR_ADD(&stacks->spans) =
        (struct stack_span){{time, time}, sparse_floats_of(minima, stacks->bytes.count)};
    if (stacks->spans.count > TREND_MAX_SPANS)
        join_narrowest(stacks);
}

bool stack_history_read(const struct stack_history *stacks, struct stack_id stack,
                        struct trend_evidence *evidence)
{
    uint32_t number = numbering_find(&stacks->by_context, stack.context);
    if (number != 0 && !has_stamp(stacks, number, stack.stamp))
        number = 0;
    evidence->count = stacks->spans.count;
    ASSERT(evidence->count <= TREND_MAX_SPANS);
    for (size_t i = 0; i < evidence->count; i++) {
        const struct stack_span *span = &stacks->spans.at[i];
        evidence->minima[i] = number != 0 ? sparse_floats_at(&span->minima, number - 1) : 0;
    }
    return number != 0 ? !(stacks->contexts.at[number - 1] & STACK_HISTORY_GAP) : !stacks->was_full;
}

void stack_history_save(const struct stack_history *stacks, struct journal *journal)
{
    journal_add(journal, JOURNAL_STACKS, stacks->contexts.at,
                stacks->contexts.count * sizeof(uint32_t));
    journal_add(journal, JOURNAL_STAMPS, stacks->stamps.at,
                stacks->stamps.count * sizeof(uint32_t));
    struct journal_span *times =
        journal_add(journal, JOURNAL_SPANS, NULL, stacks->spans.count * sizeof *times);
    for (size_t i = 0; i < stacks->spans.count; i++)
        times[i] = stacks->spans.at[i].time;
    size_t words = sparse_floats_words(stacks->contexts.count);
    uint64_t *holders =
        journal_add(journal, JOURNAL_HOLDERS, NULL, stacks->spans.count * words * sizeof *holders);
    size_t kept = 0;
    VECTOR_FOR_EACH (span, &stacks->spans) {
        memcpy(holders, span->minima.bits,
               sparse_floats_words(span->minima.count) * sizeof *holders);
        holders += words;
        kept += sparse_floats_kept(&span->minima);
    }
    float *minima = journal_add(journal, JOURNAL_MINIMA, NULL, kept * sizeof *minima);
    VECTOR_FOR_EACH (span, &stacks->spans)
        minima = mempcpy(minima, span->minima.values,
                         sparse_floats_kept(&span->minima) * sizeof *minima);
}

void stack_history_restore(struct stack_history *stacks, const struct journal *journal)
{
    size_t count;
    size_t span_count;
    size_t minima_count;
    size_t stamp_count;
    const uint32_t *stamps = journal_find(journal, JOURNAL_STAMPS, &stamp_count, sizeof *stamps);
    const uint32_t *contexts = journal_find(journal, JOURNAL_STACKS, &count, sizeof *contexts);
    const struct journal_span *times =
        journal_find(journal, JOURNAL_SPANS, &span_count, sizeof *times);
    const float *minima = journal_find(journal, JOURNAL_MINIMA, &minima_count, sizeof *minima);
    size_t holders_count;
    const uint64_t *holders =
        journal_find(journal, JOURNAL_HOLDERS, &holders_count, sizeof *holders);
    size_t words = sparse_floats_words(count);
    if (span_count > TREND_MAX_SPANS || (holders != NULL ? holders_count != span_count * words
                                                         : minima_count != span_count * count))
        return;
    for (size_t i = 0; i < count; i++)
        add_stack(stacks, contexts[i], i < stamp_count ? stamps[i] : 0);
    stacks->was_full = count >= MAX_STACKS;
    AUTO_FREE float *dense = NEW(float, count);
    for (size_t i = 0, next = 0; i < span_count; i++) {
        for (size_t j = 0; j < count; j++) {
            bool is_listed = holders == NULL || (holders[i * words + j / 64] >> j % 64 & 1);
            float minimum = is_listed && next < minima_count ? minima[next++] : 0;
            dense[j] = minimum > 0 ? MIN(minimum, 1e18F) : 0;
        }
        *VECTOR_ADD(&stacks->spans) = (struct stack_span){times[i], sparse_floats_of(dense, count)};
    }
}

void stack_history_free(struct stack_history *stacks)
{
    VECTOR_FOR_EACH (span, &stacks->spans)
        sparse_floats_free(&span->minima);
    free(stacks->spans.at);
    free(stacks->contexts.at);
    free(stacks->stamps.at);
    free(stacks->bytes.at);
    numbering_free(&stacks->by_context);
    *stacks = (struct stack_history){0};
}

void stack_history_repeat(struct stack_history *stacks, int64_t time)
{
    if (stacks->spans.count == 0)
        return;
    /* The latest span is never joined with another, so it holds the latest point. */
    const struct stack_span *latest = &stacks->spans.at[stacks->spans.count - 1];
    for (size_t i = 0; i < latest->minima.count; i++)
        stacks->bytes.at[i] = (uint64_t)MIN(sparse_floats_at(&latest->minima, i), 1e18F);
    stack_history_end_point(stacks, time);
}

/* The bounded records behind ages and trends, on a made-up clock. */
#include "unit.h"

#include "command/history/ages.h"
#include "command/history/stack_history.h"

enum { POINTS = 5000, EARLY = 7, LATE = 9, NEVER = 11 };

static uint64_t bytes_at(int64_t second)
{
    return 1 + hash_word((uint64_t)second) % 1000000;
}

/* One point a second. The stack LATE appears halfway. */
static struct stack_history made_history(void)
{
    struct stack_history history = {0};
    for (int64_t second = 0; second < POINTS; second++) {
        stack_history_count(&history, EARLY, bytes_at(second) - 1);
        stack_history_count(&history, EARLY, 1);
        if (second >= POINTS / 2)
            stack_history_count(&history, LATE, 50);
        stack_history_end_point(&history, second * (int64_t)SECOND);
    }
    return history;
}

static void assert_holds_the_minima(const struct stack_history *history)
{
    struct trend_evidence early, late, never;
    assert_true(stack_history_read(history, EARLY, &early));
    assert_true(stack_history_read(history, LATE, &late));
    assert_true(stack_history_read(history, NEVER, &never));
    assert_int_equal(early.count, TREND_MAX_SPANS);
    int64_t second = 0;
    for (size_t i = 0; i < early.count; i++) {
        struct journal_span span = history->spans.at[i].time;
        assert_int_equal(span.from, second * (int64_t)SECOND);
        assert_int_equal(late.minima[i], second >= POINTS / 2 ? 50 : 0);
        assert_int_equal(never.minima[i], 0);
        uint64_t min = UINT64_MAX;
        for (; second * (int64_t)SECOND <= span.to; second++)
            min = MIN(min, bytes_at(second));
        assert_int_equal(early.minima[i], min);
    }
    assert_int_equal(second, POINTS);
}

TEST(history_spans_cover_the_life_and_hold_each_stacks_minimum)
{
    struct stack_history history = made_history();
    assert_holds_the_minima(&history);
    struct journal_span oldest = history.spans.at[0].time;
    struct journal_span recent = history.spans.at[TREND_MAX_SPANS - 3].time;
    assert_true(oldest.to - oldest.from > 2 * (recent.to - recent.from));
    stack_history_free(&history);
}

TEST(history_spans_come_back_from_the_journal)
{
    struct stack_history history = made_history();
    struct journal journal = {0};
    stack_history_save(&history, &journal);
    stack_history_free(&history);
    stack_history_restore(&history, &journal);
    assert_holds_the_minima(&history);
    stack_history_free(&history);
    free(journal.sections.at);
}

TEST(history_never_overstates_an_age_and_understates_it_little)
{
    /* Epoch N starts at second N, so a block from it was born before second N + 1. */
    enum { NOW = 20000 };
    struct ages ages = {0};
    for (uint32_t second = 1; second <= NOW; second++)
        ages_add(&ages, (struct journal_epoch){second * (int64_t)SECOND, second});
    assert_true(ages.starts.count <= 500);
    struct age_scale scale = ages_scale(&ages, NOW * (int64_t)SECOND);
    for (uint32_t birth = 0; birth < NOW; birth++) {
        uint32_t age = NOW - birth - 1;
        unsigned age_class = ages_class_of(&scale, birth);
        assert_true(ages_seconds(age_class) <= age);
        assert_true(age < ages_seconds(age_class + 1) * 1.05);
    }
    free(ages.starts.at);
}

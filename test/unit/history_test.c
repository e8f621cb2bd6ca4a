/* The bounded records behind ages and trends, on a made-up clock. */
#include "unit.h"

#include "command/history/ages.h"
#include "command/history/stack_history.h"

enum { POINTS = 5000 };

static const struct stack_id EARLY = {7, 70}, LATE = {9, 90}, NEVER = {11, 110};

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

TEST(history_keeps_and_saves_only_the_minima_that_are_not_zero)
{
    enum { STACKS = 1001, SECONDS = 7 };
    struct stack_history history = {0};
    for (uint32_t second = 0; second < SECONDS; second++) {
        for (uint32_t i = second; i < STACKS; i += SECONDS)
            stack_history_count(&history, (struct stack_id){100 + i, 5}, 1 + i);
        stack_history_end_point(&history, second * (int64_t)SECOND);
    }
    struct journal journal = {0};
    stack_history_save(&history, &journal);
    size_t saved;
    journal_find(&journal, JOURNAL_MINIMA, &saved, sizeof(float));
    assert_int_equal(saved, ROUND_UP(STACKS, 2));
    stack_history_free(&history);
    stack_history_restore(&history, &journal);
    for (uint32_t i = 0; i < STACKS; i++) {
        struct trend_evidence evidence;
        assert_true(stack_history_read(&history, (struct stack_id){100 + i, 5}, &evidence));
        for (uint32_t second = 0; second < SECONDS; second++)
            assert_int_equal(evidence.minima[second], i % SECONDS == second ? 1 + i : 0);
    }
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

TEST(history_does_not_lend_a_stacks_past_to_the_next_in_its_context)
{
    struct stack_history history = made_history();
    struct stack_id successor = {EARLY.context, EARLY.stamp + 1};
    struct trend_evidence evidence;
    for (int counted = 0; counted < 2; counted++) {
        assert_true(stack_history_read(&history, successor, &evidence));
        for (size_t i = 0; i + 1 < evidence.count; i++)
            assert_true(evidence.minima[i] == 0);
        stack_history_count(&history, successor, 5);
        stack_history_end_point(&history, (POINTS + 1 + counted) * (int64_t)SECOND);
    }
    stack_history_free(&history);
}

TEST(history_follows_a_late_stack_after_more_have_passed_than_it_has_room_for)
{
    enum { PASSING = 3000, SECONDS = 120 };
    struct stack_history history = {0};
    for (uint32_t second = 0; second < SECONDS; second++) {
        stack_history_count(&history, EARLY, 7);
        for (uint32_t i = 0; i < PASSING; i++)
            stack_history_count(&history, (struct stack_id){100 + second * PASSING + i, 5}, 1);
        if (second >= SECONDS - 10)
            stack_history_count(&history, LATE, second);
        stack_history_end_point(&history, second * (int64_t)SECOND);
    }
    struct trend_evidence evidence;
    assert_true(stack_history_read(&history, LATE, &evidence));
    assert_true(evidence.minima[0] == 0 && evidence.minima[evidence.count - 1] == SECONDS - 1);
    assert_true(stack_history_read(&history, EARLY, &evidence));
    for (size_t i = 0; i < evidence.count; i++)
        assert_true(evidence.minima[i] == 7);
    assert_in_range(history.contexts.count, 1, SECONDS * PASSING / 2);
    stack_history_free(&history);
}

TEST(history_claims_nothing_of_a_stack_that_it_once_had_no_room_for)
{
    struct stack_history history = {0};
    for (uint32_t i = 0; i < 300000; i++)
        stack_history_count(&history, (struct stack_id){100 + i, 5}, 1);
    for (int64_t second = 0; second < 4; second++) {
        stack_history_count(&history, LATE, 50);
        stack_history_end_point(&history, second * (int64_t)SECOND);
    }
    struct trend_evidence evidence;
    assert_false(stack_history_read(&history, LATE, &evidence));
    assert_true(stack_history_read(&history, NEVER, &evidence));
    stack_history_free(&history);
}

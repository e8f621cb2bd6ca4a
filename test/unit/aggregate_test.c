/* The sum of many final profiles, and what is left of it when room is short. */
#include "command/analyze/leaks.h"
#include "command/profile/aggregate.h"
#include "command/profile/facts.h"
#include "unit.h"

static void add_child(struct aggregate *aggregate, bool is_first_to_lose)
{
    AUTO(profile_free) struct profile child;
    profile_init(&child);
    profile_add_type(&child, "inherited_space", "bytes");
    const struct label labels[] = {
        {.key = profile_text(&child, "reach"), .text = profile_text(&child, "lost")},
        {.key = profile_text(&child, LEAKS_REPEAT_LABEL), .text = profile_text(&child, "1")},
    };
    *profile_add_sample(&child, 0, profile_labels(&child, labels, is_first_to_lose ? 1 : 2)) = 1000;
    aggregate_add(aggregate, &child);
}

TEST(a_block_that_many_children_lose_is_lost_once_also_when_folded)
{
    AUTO(aggregate_free) struct aggregate aggregate;
    aggregate_init(&aggregate);
    for (int i = 0; i < 5; i++)
        add_child(&aggregate, i == 0);
    free(aggregate_encode(&aggregate, 1).at);
    const struct profile *sums = &aggregate.sums;
    int64_t lost = 0;
    for (size_t i = 0; i < sums->samples.count; i++)
        lost += leaks_is_lost(sums, i) && !leaks_is_repeat(sums, i) ? *profile_values(sums, i) : 0;
    assert_true(facts_has(&aggregate.notes, FACT_FOLDED));
    assert_int_equal(profile_total(sums, 0), 5000);
    assert_int_equal(lost, 1000);
}

/* The numbering of sparse indices, and the sums that are built on it. */
#include "command/util/sums.h"
#include "unit.h"

enum { KEYS = 5000 };

TEST(keys_at_any_distance_are_numbered_in_order_until_they_are_cleared)
{
    AUTO(numbering_free) struct numbering numbering = {0};
    for (uint32_t stride = 1; stride <= 1 << 19; stride *= 2) {
        for (uint32_t i = 0; i < KEYS; i++) {
            assert_int_equal(numbering_find(&numbering, i * stride), 0);
            assert_int_equal(numbering_add(&numbering, i * stride), i + 1);
        }
        for (uint32_t i = 0; i < KEYS; i++)
            assert_int_equal(numbering_find(&numbering, i * stride), i + 1);
        numbering_clear(&numbering);
    }
}

TEST(a_key_that_is_added_again_keeps_its_new_number_as_the_table_grows)
{
    AUTO(numbering_free) struct numbering numbering = {0};
    numbering_add(&numbering, UINT32_MAX);
    numbering_add(&numbering, UINT32_MAX);
    for (uint32_t i = 0; i < KEYS; i++)
        numbering_add(&numbering, i);
    assert_int_equal(numbering_find(&numbering, UINT32_MAX), 2);
}

TEST(each_key_has_its_own_sum)
{
    AUTO(sums_free) struct sums sums = {0};
    for (uint32_t i = 0; i < 3 * KEYS; i++)
        sums_add(&sums, i % KEYS * 7, i % KEYS);
    assert_int_equal(sums.values.count, KEYS);
    for (uint32_t i = 0; i < KEYS; i++) {
        assert_int_equal(sums_key(&sums, i), i * 7);
        assert_int_equal(sums_of(&sums, i * 7), 3 * i);
        assert_int_equal(sums_of(&sums, i * 7 + 1), 0);
    }
}

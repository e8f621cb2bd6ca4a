/* The index of records, and the tree of contexts that uses it, against arrays that note what they
 * should hold. */
#include "unit.h"

#include "command/util/memory.h"

enum { RECORDS = 40000 };

static struct indexed_table sites_of(struct fixture *fixture)
{
    return (struct indexed_table){&fixture->ledger.view, LEDGER_SITES};
}

static struct ledger_site *site_at(struct fixture *fixture, uint32_t number)
{
    return ledger_record(&fixture->ledger.view, LEDGER_SITES, number);
}

/* Returns the new site, or 0 if the index has no room. */
static uint32_t add_site(struct fixture *fixture, struct record_index *index, struct arena *arena,
                         uint64_t hash)
{
    if (!record_index_make_room(index, sites_of(fixture), hash, arena))
        return 0;
    uint32_t number = ledger_append_alone(&fixture->ledger, LEDGER_SITES);
    site_at(fixture, number)->hash = hash;
    record_index_add(index, sites_of(fixture), hash, number);
    return number;
}

TEST(an_index_finds_just_what_was_added_and_not_removed)
{
    struct fixture *fixture = fixture_open(GIB);
    struct budget budget = {.limit = GIB};
    struct arena arena = {.budget = &budget};
    struct record_index index = {0};
    AUTO_FREE uint32_t *numbers = NEW(uint32_t, RECORDS);
    uint64_t seed = 0;
    for (uint32_t step = 0; step < 4 * RECORDS; step++) {
        uint32_t key = (uint32_t)(unit_random(&seed) % MIN(step + 1, (uint32_t)RECORDS));
        assert_int_equal(record_index_find(&index, sites_of(fixture), hash_word(key)),
                         numbers[key]);
        if (numbers[key] != 0)
            record_index_remove(&index, sites_of(fixture), numbers[key]);
        numbers[key] = numbers[key] == 0 ? add_site(fixture, &index, &arena, hash_word(key)) : 0;
    }
    /* About half of the keys are in it, in pages that are at least 3/8 full. */
    assert_in_range(LOAD(&budget.used), RECORDS / 2 * 4, RECORDS / 2 * 12);
    arena_unmap(&arena);
    fixture_close(fixture);
}

TEST(hashes_that_differ_in_any_one_bit_are_told_apart)
{
    struct fixture *fixture = fixture_open(GIB);
    struct record_index index = {0};
    uint32_t first = add_site(fixture, &index, &fixture->arena, HASH_GOLDEN);
    for (unsigned bit = 0; bit < 64; bit++) {
        uint64_t hash = HASH_GOLDEN ^ (uint64_t)1 << bit;
        assert_int_equal(record_index_find(&index, sites_of(fixture), hash), 0);
        assert_int_equal(add_site(fixture, &index, &fixture->arena, hash), first + 1 + bit);
        assert_int_equal(record_index_find(&index, sites_of(fixture), hash), first + 1 + bit);
    }
    fixture_close(fixture);
}

TEST(an_index_that_cannot_grow_keeps_what_it_has)
{
    for (uint64_t limit = 0; limit < 48 * KIB; limit += 64 + limit / 4) {
        struct fixture *fixture = fixture_open(GIB);
        struct budget budget = {.limit = limit};
        struct arena arena = {.budget = &budget};
        struct record_index index = {0};
        uint32_t count = 0;
        while (add_site(fixture, &index, &arena, hash_word(count)) != 0)
            count++;
        assert_in_range(count, limit / KIB * 32, limit / 4);
        for (uint32_t key = 0; key <= count; key++)
            assert_int_equal(record_index_find(&index, sites_of(fixture), hash_word(key)),
                             key < count ? SITE_UNKNOWN + 1 + key : 0);
        arena_unmap(&arena);
        fixture_close(fixture);
    }
}

TEST(records_that_the_host_overwrites_cost_an_index_bounded_memory)
{
    struct fixture *fixture = fixture_open(GIB);
    struct budget budget = {.limit = GIB};
    struct arena arena = {.budget = &budget};
    struct record_index index = {0};
    for (uint32_t key = 0; key < RECORDS / 4; key++) {
        uint64_t hash = hash_word(key) >> 24; /* all in one page, as the overwritten ones are */
        uint32_t number = add_site(fixture, &index, &arena, hash);
        if (number != 0)
            site_at(fixture, number)->hash = 0;
        assert_int_equal(record_index_find(&index, sites_of(fixture), hash), 0);
    }
    assert_in_range(LOAD(&budget.used), 4 * KIB, 64 * KIB);
    arena_unmap(&arena);
    fixture_close(fixture);
}

TEST(a_removed_context_is_not_found_again_and_its_record_is_reused)
{
    struct fixture *fixture = fixture_open(GIB);
    struct context_tree *tree = &fixture->contexts;
    uint32_t lasting = intern_context(tree, ROOT_COMPLETE, 10);
    contexts_allow_removal(tree);
    for (uint32_t turn = 0; turn < 1000; turn++) {
        /* One follows its parent, and the index has the other. */
        uint32_t leaves[] = {intern_context(tree, lasting, 11),
                             intern_context(tree, lasting, 12 + turn)};
        assert_int_equal(leaves[0], lasting + 1);
        assert_int_equal(leaves[1], lasting + 2);
        for (size_t i = COUNT_OF(leaves); i-- > 0;) {
            assert_int_not_equal(contexts_at(&fixture->ledger, leaves[i])->stamp, 0);
            contexts_prune(tree, leaves[i]);
            assert_int_equal(contexts_at(&fixture->ledger, leaves[i])->stamp, 0);
        }
    }
    assert_int_equal(intern_context(tree, ROOT_COMPLETE, 10), lasting);
    assert_int_equal(fixture_count(fixture, LEDGER_CONTEXTS), lasting + 3);
    fixture_close(fixture);
}

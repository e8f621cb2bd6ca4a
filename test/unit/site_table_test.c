/* Shared sites and their recycling, against a model that only counts. */
#include "unit.h"

#include "command/snapshot/site_list.h"
#include "common/ledger/site_table.h"

#include <pthread.h>

enum { THREADS = 4, STEPS = 12000, KEPT = 16, HOT = 8, STACKS = 1 << 20, CLASSES = 3, DEPTH = 10 };

#define LIMIT (128 * KIB)

/* A stack is a number, whose digits in base 4 are its frames. Each allocation under it has one byte
 * more than that number. */
static uint32_t frame_at(uint32_t number, uint32_t level)
{
    return ROOTS_END + (number >> 2 * level & 3);
}

static uint32_t intern(struct context_tree *contexts, void *argument)
{
    const uint32_t *number = argument;
    uint32_t context = ROOT_COMPLETE;
    for (uint32_t level = 0; level < DEPTH; level++)
        context = intern_context(contexts, context, frame_at(*number, level));
    return context;
}

static struct ledger_site *site_of(const struct site_table *table, uint32_t word)
{
    return ledger_record(&table->ledger->view, LEDGER_SITES, site_word_index(word));
}

static uint32_t take_site(struct site_table *table, uint32_t number, enum site_claim claim)
{
    struct site_request request = {.hash = hash_word(number),
                                   .names.function = (int32_t)number,
                                   .size_class = (uint8_t)(number % CLASSES),
                                   .claim = claim,
                                   .intern = intern,
                                   .argument = &number};
    uint32_t word = site_table_find(table, request.hash);
    return word != 0 ? word : site_table_add(table, &request);
}

static uint32_t allocate(struct site_table *table, uint32_t number, enum site_claim claim)
{
    uint32_t word = take_site(table, number, claim);
    atomic_fetch_add(&site_of(table, word)->objects, 1);
    atomic_fetch_add(&site_of(table, word)->space, number + 1);
    return word;
}

static void release(struct site_table *table, uint32_t word)
{
    if (site_word_is_shared(word))
        site_table_count_holder(table, word, -1);
}

struct model {
    struct site_table table;
    _Atomic uint64_t begun[CLASSES]; /* bytes */
    _Atomic uint64_t ended[CLASSES];
    _Atomic uint32_t seeds;
    _Atomic uint32_t finished;
    _Atomic uint32_t faults;
};

static void *churn(void *argument)
{
    struct model *model = argument;
    uint64_t seed = (uint64_t)atomic_fetch_add(&model->seeds, 1) << 32;
    struct {
        uint32_t word;
        uint32_t number;
    } kept[KEPT] = {0};
    for (int step = 0; step < STEPS + KEPT; step++) {
        size_t slot = step < STEPS ? unit_random(&seed) % KEPT : (size_t)step - STEPS;
        if (kept[slot].word != 0) {
            const struct ledger_site *site = site_of(&model->table, kept[slot].word);
            model->faults += site->hash != hash_word(kept[slot].number) || site->objects == 0;
            release(&model->table, kept[slot].word);
        }
        if (step >= STEPS)
            continue;
        uint32_t number = (uint32_t)(unit_random(&seed) % (step % 4 == 0 ? HOT : STACKS));
        model->begun[number % CLASSES] += number + 1;
        kept[slot].word = allocate(&model->table, number, CLAIM_ORDINARY);
        kept[slot].number = number;
        model->ended[number % CLASSES] += number + 1;
    }
    model->finished++;
    return NULL;
}

/* Returns false if the stack has been removed. */
static bool check_stack(const struct reader *reader, const struct site_copy *site)
{
    struct stack_id id = site->stack;
    for (uint32_t level = DEPTH, frame; level-- > 0;) {
        if (!reader_step_out(reader, &id, &frame))
            return false;
        assert_int_equal(frame, frame_at((uint32_t)site->function, level));
    }
    assert_int_equal(id.context, ROOT_COMPLETE);
    return true;
}

static void check_totals(struct model *model, struct reader *reader, bool is_still)
{
    uint64_t least[CLASSES];
    uint64_t totals[CLASSES] = {0};
    for (size_t i = 0; i < CLASSES; i++)
        least[i] = model->ended[i];
    assert_int_equal(reader_refresh(reader), 0);
    AUTO(site_list_free) struct site_list list;
    site_list_init(&list, reader);
    for (struct site_copy site; site_list_next(&list, &site);) {
        totals[site.size_class] += site.space;
        if (site.sharing == SITE_OLDER || site.objects == 0)
            continue;
        assert_true(check_stack(reader, &site) || (!is_still && site.sharing == SITE_SHARED));
        if (is_still)
            assert_int_equal(site.space, site.objects * ((uint64_t)site.function + 1));
    }
    assert_false(list.is_inexact);
    for (size_t i = 0; i < CLASSES; i++)
        assert_in_range(totals[i], least[i], model->begun[i]);
}

/* Every context is free or leads to a site, and stays only as long as a site needs it. */
static void check_contexts(struct fixture *fixture, struct context_tree *tree)
{
    uint32_t count = fixture_count(fixture, LEDGER_CONTEXTS);
    AUTO_FREE uint32_t *sites = NEW(uint32_t, count);
    AUTO_FREE bool *is_used = NEW(bool, count);
    uint32_t used = ROOTS_END;
    for (uint32_t index = 1; index < fixture_count(fixture, LEDGER_SITES); index++) {
        uint32_t context = reader_copy_site(&fixture->reader, index, 0).stack.context;
        sites[context]++;
        for (; context >= ROOTS_END && !is_used[context]; used++) {
            is_used[context] = true;
            context = reader_context_parent(&fixture->reader, context);
        }
    }
    assert_int_equal(used + tree->free_count, count);
    for (uint32_t context = ROOTS_END; context < count; context++) {
        const struct ledger_node *node = contexts_at(&fixture->ledger, context);
        if (is_used[context])
            assert_int_equal(intern_context(tree, node->parent, node->key), context);
    }
    for (uint32_t context = ROOTS_END; context < count; context++) {
        for (uint32_t i = 0; i < sites[context]; i++) {
            assert_int_not_equal(contexts_at(&fixture->ledger, context)->stamp, 0);
            contexts_count_holder(tree, context, -1);
            contexts_prune(tree, context);
        }
    }
    assert_int_equal(tree->first_removable + tree->free_count, count);
}

static struct fixture *open_table(struct site_table *table)
{
    struct fixture *fixture = fixture_open(GIB);
    site_table_init(table, &fixture->ledger, &fixture->arena, LIMIT);
    return fixture;
}

static uint64_t memory_of(const struct fixture *fixture)
{
    return fixture_count(fixture, LEDGER_CONTEXTS) * sizeof(struct ledger_node) +
           fixture_count(fixture, LEDGER_SITES) * sizeof(struct ledger_site);
}

TEST(threads_that_recycle_sites_keep_every_total_and_stack)
{
    static struct model model;
    struct fixture *fixture = open_table(&model.table);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &model), 0);
    while (model.finished < THREADS) {
        check_totals(&model, &fixture->reader, false);
        os_sleep(MILLISECOND);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(model.faults, 0);
    check_totals(&model, &fixture->reader, true);
    check_contexts(fixture, &model.table.contexts);
    assert_in_range(memory_of(fixture), LIMIT / 2, 3 * LIMIT);
    fixture_close(fixture);
}

static void pass_through(struct site_table *table, uint32_t first, uint32_t count)
{
    for (uint32_t number = first; number < first + count; number++)
        release(table, allocate(table, number, CLAIM_SHARED));
}

TEST(a_site_that_has_allocated_much_or_was_in_the_peak_is_spared)
{
    struct site_table table;
    struct fixture *fixture = open_table(&table);
    uint32_t words[3];
    for (uint32_t i = 0; i < COUNT_OF(words); i++)
        release(&table, words[i] = allocate(&table, i, CLAIM_SHARED));
    site_of(&table, words[0])->space += GIB;
    site_of(&table, words[1])->freed_since_peak = 1;
    pass_through(&table, 100, 20000);
    assert_int_equal(site_table_find(&table, hash_word(0)), words[0]);
    assert_int_equal(site_table_find(&table, hash_word(1)), words[1]);
    assert_int_equal(site_table_find(&table, hash_word(2)), 0);
    fixture_close(fixture);
}

TEST(a_reader_that_dies_while_it_puts_folds_off_costs_bounded_memory)
{
    struct site_table table;
    struct fixture *fixture = open_table(&table);
    fixture->ledger.view.header->stacks.is_being_read = 1;
    pass_through(&table, 0, 50000);
    assert_in_range(memory_of(fixture), LIMIT, 3 * LIMIT);
    fixture_close(fixture);
}

TEST(a_fold_that_a_kill_cuts_short_counts_once)
{
    static struct model model;
    struct fixture *fixture = open_table(&model.table);
    pass_through(&model.table, 0, 3000);
    for (uint32_t number = 0; number < 3000; number++)
        model.ended[number % CLASSES] = model.begun[number % CLASSES] += number + 1;
    struct ledger_stacks *stacks = &fixture->ledger.view.header->stacks;
    struct ledger_site *older = site_of(&model.table, stacks->into);
    uint32_t from = take_site(&model.table, 2997 + older->size_class, CLAIM_SHARED);
    stacks->from = site_word_index(from);
    stacks->space = older->space + site_of(&model.table, from)->space;
    stacks->folds++;
    check_totals(&model, &fixture->reader, true);
    older->space = stacks->space;
    check_totals(&model, &fixture->reader, true);
    site_of(&model.table, from)->space = 0;
    check_totals(&model, &fixture->reader, true);
    fixture_close(fixture);
}

/* Adding a site may grow an index, which takes memory from the arena. */
TEST(a_thread_that_is_stopped_in_the_arena_makes_the_table_stuck)
{
    struct site_table table;
    struct fixture *fixture = open_table(&table);
    assert_false(site_table_is_stuck(&table));
    STORE(&table.arena->lock.held, 1);
    assert_true(site_table_is_stuck(&table));
    STORE(&table.arena->lock.held, 0);
    assert_false(site_table_is_stuck(&table));
    fixture_close(fixture);
}

/* Pins, the sweep of retired cells, and the pages that go back. */
#include "unit.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#define BASE ((uintptr_t)0x550000000000)

enum { STRIDE = 32, SHARED_SITE = 1 << CELL_SITE_BITS | SITE_UNKNOWN };

struct heap {
    struct fixture *fixture;
    struct blocks *blocks;
    struct cell_cache cache;
};

static struct heap heap_open(void)
{
    struct fixture *fixture = fixture_open(GIB);
    return (struct heap){.fixture = fixture, .blocks = &fixture->blocks};
}

/* Like realloc. */
static void put(struct heap *heap, size_t slot, uint64_t size, uint32_t site)
{
    uintptr_t address = BASE + slot * STRIDE;
    if (blocks_replace(heap->blocks, &heap->cache, blocks_detach(heap->blocks, address), address,
                       (struct block){.size = size, .site = site},
                       &(struct block){0}) != BLOCKS_ADDED)
        abort();
}

static void drop(struct heap *heap, size_t slot)
{
    blocks_remove(heap->blocks, &heap->cache, BASE + slot * STRIDE, &(struct block){0});
}

static uint64_t digest_of(uintptr_t address, uint64_t size)
{
    return hash_step(hash_word(address), size);
}

static void add_to_digest(void *digest, const struct live_block *block)
{
    *(uint64_t *)digest += digest_of(block->address, block->size);
}

static uint64_t digest_at(struct heap *heap, struct pin pin)
{
    uint64_t digest = 0;
    assert_true(reader_visit_pin(&heap->fixture->reader, pin, add_to_digest, &digest));
    return digest;
}

static uint64_t digest_now(struct heap *heap)
{
    uint64_t digest = 0;
    assert_int_equal(reader_snapshot(&heap->fixture->reader, add_to_digest, &digest), 0);
    return digest;
}

static unsigned tidy(struct heap *heap)
{
    unsigned steps = 1;
    while (blocks_tidy(heap->blocks))
        steps++;
    return steps;
}

static uint64_t bytes_in_file(const struct heap *heap)
{
    struct stat file;
    assert_int_equal(fstat(heap->fixture->fd, &file), 0);
    return (uint64_t)file.st_blocks * 512;
}

static int64_t holders;

static void count_holder(uint32_t site_word, int change)
{
    assert_int_equal(site_word, SHARED_SITE);
    holders += change;
}

TEST(each_pin_shows_its_moment_and_holds_back_only_its_own_cells)
{
    enum { SLOTS = 1000, PINS = 20 };
    struct heap heap = heap_open();
    heap.blocks->count_holder = count_holder;
    uint64_t sizes[SLOTS] = {0};
    struct pin pins[PINS] = {0};
    uint64_t digests[PINS] = {0};
    uint64_t digest = 0;
    uint64_t random = 1;
    for (int turn = 0; turn < 600; turn++) {
        for (uint64_t left = unit_random(&random) % 4 * 200; left > 0; left--) {
            size_t slot = unit_random(&random) % SLOTS;
            digest -= sizes[slot] != 0 ? digest_of(BASE + slot * STRIDE, sizes[slot]) : 0;
            sizes[slot] = unit_random(&random) % 4 << unit_random(&random) % 40;
            digest += sizes[slot] != 0 ? digest_of(BASE + slot * STRIDE, sizes[slot]) : 0;
            if (sizes[slot] != 0)
                put(&heap, slot, sizes[slot], SHARED_SITE);
            else
                drop(&heap, slot);
        }
        size_t at = unit_random(&random) % PINS;
        if (pins[at].epoch != 0)
            assert_int_equal(digest_at(&heap, pins[at]), digests[at]);
        reader_release_pin(&heap.fixture->reader, pins[at]);
        pins[at] = blocks_pin(heap.blocks, &heap.cache);
        digests[at] = digest;
        if (turn % 7 == 0)
            assert_int_equal(digest_now(&heap), digest);
    }
    assert_in_range(fixture_count(heap.fixture, LEDGER_CELLS), SLOTS, PINS * SLOTS);
    assert_in_range(fixture_count(heap.fixture, LEDGER_PINS), 2, PINS + 2);
    assert_true(holders > 0);
    for (size_t i = 0; i < PINS; i++)
        reader_release_pin(&heap.fixture->reader, pins[i]);
    tidy(&heap);
    assert_int_equal(holders, 0);
    assert_false(reader_visit_pin(&heap.fixture->reader, pins[0], add_to_digest, &digest));
    fixture_close(heap.fixture);
}

TEST(forks_share_a_pin_only_with_no_change_in_between)
{
    const char *truth = lock_single_threaded;
    lock_single_threaded = "\1";
    struct heap heap = heap_open();
    put(&heap, 0, 10, SITE_UNKNOWN);
    struct pin first = blocks_pin(heap.blocks, &heap.cache);
    for (int forks = 0; forks < 100; forks++) {
        reader_release_pin(&heap.fixture->reader, first);
        put(&heap, 1, 20, SITE_UNKNOWN);
        drop(&heap, 1);
        assert_int_equal(blocks_pin(heap.blocks, &heap.cache).epoch, first.epoch);
    }
    put(&heap, 1, 0, SITE_UNKNOWN);
    struct pin second = blocks_pin(heap.blocks, &heap.cache);
    drop(&heap, 0);
    struct pin third = blocks_pin(heap.blocks, &heap.cache);
    assert_int_equal(digest_at(&heap, first), digest_of(BASE, 10));
    assert_int_equal(digest_at(&heap, second), digest_of(BASE, 10) + digest_of(BASE + STRIDE, 0));
    assert_int_equal(digest_at(&heap, third), digest_of(BASE + STRIDE, 0));
    fixture_close(heap.fixture);
    lock_single_threaded = truth;
}

TEST(frees_alone_notice_that_a_pin_has_ended)
{
    struct heap heap = heap_open();
    heap.blocks->count_holder = count_holder;
    for (size_t slot = 0; slot < 1000; slot++)
        put(&heap, slot, 10, SHARED_SITE);
    reader_release_pin(&heap.fixture->reader, blocks_pin(heap.blocks, &heap.cache));
    for (size_t slot = 0; slot < 1000; slot++)
        drop(&heap, slot);
    assert_int_equal(holders, 0);
    fixture_close(heap.fixture);
}

TEST(a_sweep_ends_although_the_newest_pin_is_kept_for_sharing)
{
    const char *truth = lock_single_threaded;
    lock_single_threaded = "\1";
    struct heap heap = heap_open();
    put(&heap, 0, 10, SITE_UNKNOWN);
    blocks_pin(heap.blocks, &heap.cache);
    drop(&heap, 0);
    reader_release_pin(&heap.fixture->reader, blocks_pin(heap.blocks, &heap.cache));
    bool is_work_left = blocks_tidy(heap.blocks);
    fixture_close(heap.fixture);
    lock_single_threaded = truth;
    assert_false(is_work_left);
}

static bool agree(void)
{
    return true;
}

TEST(a_moved_pin_shows_the_later_moment)
{
    struct heap heap = heap_open();
    put(&heap, 0, 10, SITE_UNKNOWN);
    struct pin pin = blocks_pin(heap.blocks, &heap.cache);
    put(&heap, 0, 20, SITE_UNKNOWN);
    blocks_move_pin(heap.blocks, pin, agree);
    put(&heap, 0, 30, SITE_UNKNOWN);
    assert_int_equal(digest_now(&heap), digest_of(BASE, 30));
    tidy(&heap);
    assert_int_equal(digest_at(&heap, pin), digest_of(BASE, 20));
    fixture_close(heap.fixture);
}

TEST(a_pin_is_refused_when_the_epoch_runs_ahead_of_the_clock)
{
    struct heap heap = heap_open();
    struct ledger_header *header = heap.fixture->ledger.view.header;
    header->started = os_now(CLOCK_REALTIME);
    STORE(&header->epoch, 3U << 29);
    assert_int_equal(blocks_pin(heap.blocks, &heap.cache).epoch, 0);
    header->started = 0;
    assert_int_equal(blocks_pin(heap.blocks, &heap.cache).epoch, (3U << 29) + 2);
    put(&heap, 0, 10, SITE_UNKNOWN);
    STORE(&header->epoch, 1U << 31);
    assert_int_equal(blocks_pin(heap.blocks, &heap.cache).epoch, 0);
    fixture_close(heap.fixture);
}

enum { MANY = 800000, KEPT_SIZE = 14 << 20 };

TEST(cells_that_a_snapshot_held_go_back_and_come_again)
{
    struct heap heap = heap_open();
    for (size_t slot = 0; slot < MANY; slot++)
        put(&heap, slot, 16, SITE_UNKNOWN);
    uint32_t mark = fixture_count(heap.fixture, LEDGER_CELLS);
    assert_int_equal(reader_begin_snapshot(&heap.fixture->reader), 0);
    for (size_t slot = 1; slot < MANY; slot++)
        drop(&heap, slot);
    tidy(&heap);
    assert_true(bytes_in_file(&heap) > MANY * sizeof(struct ledger_cell));
    reader_end_snapshot(&heap.fixture->reader);
    assert_in_range(tidy(&heap), 10, 60);
    /* A snapshot that read the holes would fill them. */
    assert_int_equal(digest_now(&heap), digest_of(BASE, 16));
    assert_in_range(bytes_in_file(&heap), 0, KEPT_SIZE);
    uint64_t digest = 0;
    for (size_t slot = 0; slot < MANY; slot++) {
        put(&heap, slot, 24, SITE_UNKNOWN);
        digest += digest_of(BASE + slot * STRIDE, 24);
    }
    assert_int_equal(digest_now(&heap), digest);
    assert_in_range(fixture_count(heap.fixture, LEDGER_CELLS), mark, mark + GROUP_CELLS);
    fixture_close(heap.fixture);
}

enum { SWINGERS = 3, SWING = 20000 };

struct swinger {
    struct heap heap;
    size_t first;
    _Atomic bool is_done;
};

static void *swing(void *argument)
{
    struct swinger *swinger = argument;
    for (int turn = 0; turn < 7; turn++) {
        for (size_t slot = swinger->first; slot < swinger->first + SWING; slot++)
            if (turn % 2 == 0)
                put(&swinger->heap, slot, 16, SITE_UNKNOWN);
            else
                drop(&swinger->heap, slot);
        blocks_tidy(swinger->heap.blocks);
    }
    swinger->is_done = true;
    return NULL;
}

TEST(threads_lose_no_block_to_sweeps_and_holes)
{
    struct heap heap = heap_open();
    /* With the cushion counted as full, every idle run goes back. */
    STORE(&heap.blocks->free.idle_runs, FREE_CELLS_CUSHION + FREE_CELLS_TRIM - 1);
    struct swinger swingers[SWINGERS];
    pthread_t threads[SWINGERS];
    STORE(&lock_was_crowded, true);
    for (size_t i = 0; i < SWINGERS; i++) {
        swingers[i] = (struct swinger){.heap = heap, .first = i * SWING};
        assert_int_equal(pthread_create(&threads[i], NULL, swing, &swingers[i]), 0);
    }
    for (size_t i = 0; i < SWINGERS; i++) {
        while (!swingers[i].is_done) {
            struct pin pin = blocks_pin(heap.blocks, &heap.cache);
            digest_now(&heap);
            reader_release_pin(&heap.fixture->reader, pin);
            os_sleep(MILLISECOND);
        }
        pthread_join(threads[i], NULL);
    }
    uint64_t digest = 0;
    for (size_t slot = 0; slot < (size_t)SWINGERS * SWING; slot++)
        digest += digest_of(BASE + slot * STRIDE, 16);
    assert_int_equal(digest_now(&heap), digest);
    fixture_close(heap.fixture);
}

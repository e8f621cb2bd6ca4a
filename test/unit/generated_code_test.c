/* What is kept of code that comes and goes for months. */
#include "command/symbol/perf_map.h"
#include "common/ledger/intern_code.h"
#include "unit.h"

#include <stdio.h>
#include <unistd.h>

TEST(a_module_that_comes_again_keeps_its_number_and_counts_its_loads)
{
    enum { COUNT = 70000 };
    struct fixture *fixture = fixture_open(GIB);
    for (uint32_t round = 1; round <= 2; round++) {
        for (uint32_t i = 1; i <= COUNT; i++) {
            struct ledger_module module = {.bias = round, .code_end = 100, .stamp = i};
            assert_int_equal(intern_module(&fixture->ledger, &module, MODULE_LIBRARY), i);
            const struct ledger_module *stored =
                ledger_record(&fixture->ledger.view, LEDGER_MODULES, i);
            assert_int_equal(LOAD(&stored->loads), round);
        }
    }
    fixture_close(fixture);
}

TEST(frames_that_differ_only_in_their_high_bits_are_not_the_same)
{
    struct fixture *fixture = fixture_open(GIB);
    for (unsigned round = 0; round < 2; round++)
        for (uint32_t i = 0; i < 1000; i++)
            assert_int_equal(intern_frame(&fixture->ledger, 1, (uint64_t)i << 32), ROOTS_END + i);
    fixture_close(fixture);
}

TEST(a_perf_map_forgets_replaced_functions_and_keeps_the_others)
{
    enum { SLOTS = 1000, ROUNDS = 300, BASE = 0x10000, SIZE = 0x100 };
    /* No process has this id, so no other test has this map. */
    struct perf_writer writer = {.own_pid = getpid() + (1 << 23), .user = geteuid()};
    AUTO_FREE char *path = memory_format("/tmp/perf-%d.map", writer.own_pid);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("100 10 lasting\n", file);
    struct perf_map map = {0};
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned slot = 0; slot < SLOTS; slot++)
            fprintf(file, "%x %x f%u_%u\n", BASE + slot * SIZE, SIZE, round, slot);
        fflush(file);
        perf_map_refresh(&map, writer);
        unlink(path);
        assert_true(map.names.items.count < (size_t)70 * SLOTS);
    }
    fclose(file);
    assert_string_equal(perf_map_find(&map, 0x105), "lasting");
    assert_string_equal(perf_map_find(&map, BASE + 7 * SIZE), "f299_7");
    perf_map_free(&map);
}

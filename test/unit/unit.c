/* Runs every test, or those that match the one argument. */
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <unistd.h>

static struct CMUnitTest tests[1024];
static size_t test_count;

void unit_register(const char *name, CMUnitTestFunction function)
{
    tests[test_count++] = (struct CMUnitTest){.name = name, .test_func = function};
}

struct fixture *fixture_open(uint64_t max_memory)
{
    struct fixture *fixture = aligned_alloc(alignof(struct fixture), sizeof *fixture);
    memset(fixture, 0, sizeof *fixture);
    fixture->fd = ledger_create(&fixture->ledger, max_memory);
    assert_true(fixture->fd >= 0);
    fixture->arena.budget = &fixture->ledger.budget;
    assert_true(blocks_init(&fixture->blocks, &fixture->ledger, &fixture->arena));
    contexts_init(&fixture->contexts, &fixture->ledger, &fixture->arena);
    assert_null(reader_open(&fixture->reader, fixture->fd));
    return fixture;
}

void fixture_close(struct fixture *fixture)
{
    reader_close(&fixture->reader);
    arena_unmap(&fixture->arena);
    ledger_unmap(&fixture->ledger);
    close(fixture->fd);
    free(fixture);
}

int main(int argc, char **argv)
{
    lock_single_threaded = &__libc_single_threaded;
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests("heapledger", tests, test_count, NULL, NULL);
}

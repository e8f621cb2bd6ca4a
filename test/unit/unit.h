/* What the unit tests share. TEST(name) { ... } defines and registers a test. */
#pragma once

#include "common/ledger/blocks.h"
#include "common/ledger/contexts.h"
#include "common/ledger/reader.h"

#include <setjmp.h>
#include <stdarg.h>

#if !__has_include(<cmocka.h>)
#error "the unit tests need cmocka. On Debian: apt-get install libcmocka-dev"
#endif
#include <cmocka.h>

void unit_register(const char *name, CMUnitTestFunction function);

#define TEST(name)                                                                                 \
    static void name(void **state);                                                                \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        unit_register(#name, name);                                                                \
    }                                                                                              \
    static void name(void **state __attribute__((unused)))

/* A seeded generator: the state is the seed. */
static inline uint64_t unit_random(uint64_t *state)
{
    return hash_word(++*state);
}

/* A ledger with its block table, and a reader of it. */
struct fixture {
    struct blocks blocks;
    struct ledger ledger;
    struct arena arena;
    struct context_tree contexts;
    struct reader reader;
    int fd;
};

struct fixture *fixture_open(uint64_t max_memory);
void fixture_close(struct fixture *fixture);

static inline uint32_t fixture_count(const struct fixture *fixture, enum ledger_table_id table)
{
    return LOAD(&fixture->ledger.view.header->tables[table].count);
}

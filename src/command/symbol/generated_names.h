/* Names the addresses in a host's stacks that lie in generated code, from its perf map.
 *
 * A runtime reuses addresses, and its map tells no times. So each address is followed from when it
 * is first seen: it keeps the name that it had then, and gains that of each later function that may
 * have used it too. For one thread. */
#pragma once

#include "command/symbol/perf_map.h"

enum { MAX_GENERATED_NAMES = 4 };

struct generated_address {
    uint64_t address;
    size_t count;
    const char *names[MAX_GENERATED_NAMES]; /* oldest first; the last may stand for several */
};

/* Zeroed memory is empty. */
struct generated_names {
    struct perf_map map;
    bool
        are_calls; /* each address is the last byte of a call, which a sample of time need not be */
    VECTOR(struct generated_address) addresses;
    size_t followed; /* how many of them the last refresh saw */
    struct map by_address;
    struct interner texts;
};

/* Notes an address, which gets its name at the next refresh. */
void generated_names_add(struct generated_names *names, uint64_t address);

void generated_names_refresh(struct generated_names *names, struct perf_writer writer);

/* The functions that may have had the address in a stack. It lasts until the next refresh. */
struct generated_address generated_names_find(const struct generated_names *names,
                                              uint64_t address);

void generated_names_free(struct generated_names *names);

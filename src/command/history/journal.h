/* What the dumper has learnt of a host over time, kept at the end of a ledger file for `recover`.
 *
 * It starts at the header's `capacity` with a struct journal_head. Sections follow, each a struct
 * journal_section and its records. One that was cut short by a kill fails its checksum, and counts
 * as empty. */
#pragma once

#include "command/util/memory.h"

#include <stdint.h>

struct journal_head {
    uint64_t checksum; /* of the sections */
    uint32_t size;
    uint32_t round;
};

struct journal_section {
    uint32_t kind;
    uint32_t size; /* a multiple of 8 */
};

enum journal_kind {
    JOURNAL_POINTS = 1,
    JOURNAL_TICKS,
    JOURNAL_SPANS,
    JOURNAL_TRACKS, /* the context of each, as uint32_t */
    JOURNAL_FLOORS, /* a float for each span and track, span by span */
};
enum { JOURNAL_SHARES = 24 };

struct journal_point {
    int64_t time;
    int64_t total;
    int64_t bytes[JOURNAL_SHARES]; /* largest first */
    uint32_t contexts[JOURNAL_SHARES];
};

struct journal_tick {
    int64_t time;
    uint64_t epoch;
};

struct journal_span {
    int64_t from;
    int64_t to;
};

/* Zeroed memory is an empty one. */
struct journal {
    uint32_t round;
    VECTOR(char) sections;
};

/* Zeroed records, which move when the next section is added. */
void *journal_add(struct journal *journal, enum journal_kind kind, size_t count, size_t size);
const void *journal_find(const struct journal *journal, enum journal_kind kind, size_t *count,
                         size_t size);

void journal_write(const struct journal *journal, int ledger, uint64_t offset);
void journal_read(struct journal *journal, int ledger, uint64_t offset);
void journal_free(struct journal *journal);

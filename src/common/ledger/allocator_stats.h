/* What only the host knows about its resident memory. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* A cell of kind CELL_MAPPING has this flag if the allocator made the mapping. Such a cell has no
 * site, and neither has a mapping of the program's that is in no profile. */
#define CELL_ALLOCATORS CELL_WATCHED

/* The allocator's own figures, in bytes. */
enum statistic {
    STATISTIC_ALLOCATED,
    STATISTIC_FREE, /* glibc: resident or not. jemalloc: on pages that hold blocks. */
    STATISTIC_METADATA,
    STATISTIC_RESIDENT,
    STATISTICS,
};

enum { STATISTICS_CHUNKS = 8 };

struct ledger_statistics {
    uint64_t library_start; /* our own image */
    uint64_t library_end;
    int64_t inherited;      /* live bytes from all forks so far; negative if unknown */
    _Atomic uint32_t known; /* a bit for each figure, written after them */
    uint64_t figures[STATISTICS];
    /* Where the chunks of our arena start. Only a small host with one thread says so, as it ends.
     */
    uint64_t chunks[STATISTICS_CHUNKS];
};

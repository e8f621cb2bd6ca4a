/* The part of the ledger's header that tells what only the host knows of its resident memory. */
#pragma once

#include <stdint.h>

/* A cell of kind CELL_MAPPING has this flag if the allocator made the mapping. Such a cell has no
 * site. Neither has the cell of a program's own mapping that is left out of profiles. */
#define CELL_ALLOCATORS CELL_FLAGGED

/* The allocator's own figures, in bytes. */
enum statistic {
    STATISTIC_ALLOCATED,
    STATISTIC_FREE, /* glibc: resident or not. jemalloc: on pages that hold blocks. */
    STATISTIC_METADATA,
    STATISTIC_RESIDENT,
    STATISTICS,
};

/* A bit of `known` that has no figure: jemalloc rounds large blocks to pages, and not to classes.
 */
enum { STATISTICS_ROUNDS_TO_PAGES = 1 << 16 };

struct ledger_statistics {
    uint64_t library_start; /* our own image */
    uint64_t library_end;
    int64_t inherited;      /* live bytes from all forks so far; negative if unknown */
    _Atomic uint32_t known; /* a bit for each figure, written after them */
    uint64_t figures[STATISTICS];
};

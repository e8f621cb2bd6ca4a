/* What a program has declared through LeakSanitizer's interface. It lies in the library's data, and
 * a scan reads it from the host at `library` in struct ledger_scan. The blocks to ignore are not
 * listed here: their cells have CELL_FLAGGED. */
#pragma once

#include <stdint.h>

#define ANNOTATIONS_MAGIC 0x316e61736c6c68ULL

enum { ANNOTATIONS_MAX_REGIONS = 4096 };

struct annotations {
    uint64_t magic;        /* 0 until something is declared */
    uint64_t suppressions; /* the address of a text with the lines of a file of suppressions */
    uint64_t suppressions_size;
    uint64_t is_turned_off; /* no block is to count as lost */
    struct root_region {
        _Atomic uint64_t start; /* 0: the entry is free */
        _Atomic uint64_t size;
    } regions[ANNOTATIONS_MAX_REGIONS];
};

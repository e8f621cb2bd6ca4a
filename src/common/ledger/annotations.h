/* What a program has declared through LeakSanitizer's interface. It lies in the library's data, and
 * a scan reads it from the host at `library` in struct ledger_scan. The blocks to ignore are not
 * listed here: their cells have CELL_FLAGGED. */
#pragma once

#include <stdint.h>

#define ANNOTATIONS_MAGIC 0x316e61736c6c68ULL

enum { ANNOTATIONS_MAX_REGIONS = 4096 };

/* The start is negated, as a scan also reads these entries and must find no pointer in them. */
struct root_region {
    _Atomic uint64_t negated_start; /* 0: the entry is free */
    _Atomic uint64_t size;
};

struct annotations {
    uint64_t magic;        /* 0 until something is declared */
    uint64_t suppressions; /* the address of a text with the lines of a file of suppressions */
    uint64_t suppressions_size;
    uint64_t is_turned_off; /* no block is to count as lost */
    /* The address of ANNOTATIONS_MAX_REGIONS entries, or 0. They are mapped on first use, as the
     * library's own data counts against a host's limit of locked memory. */
    _Atomic uint64_t regions;
};

/* What a host tells the dumper for a scan. Unlike the rest of the ledger, this holds addresses,
 * which mean something only while the host lives. */
#pragma once

#include "common/cpu/cpu.h"

enum { SCAN_OWN_BLOCKS = 2 };

struct ledger_scan {
    uint64_t header;  /* where the host has the ledger */
    uint64_t library; /* an address in each of these three */
    uint64_t c_library;
    uint64_t loader;
    uint64_t stack_end;   /* the first thread's frames lie below */
    uint64_t usable_size; /* the allocator's malloc_usable_size */
    uint64_t moving;      /* from a descriptor to `moving` in struct local */
    uint32_t tls_size;    /* of the static part, which lies below the descriptor */
    uint32_t descriptor_size;
    struct {
        uint64_t start;
        uint64_t size;
    } own_blocks[SCAN_OWN_BLOCKS]; /* that glibc allocated for us, and shares with the host */

    _Atomic uint64_t still;    /* a list of the threads that stand still for the exit */
    _Atomic uint32_t claimed;  /* `exiting` is taken */
    _Atomic uint32_t released; /* the exit wait is over */
    struct ledger_thread exiting;
};

_Static_assert(sizeof(struct ledger_scan) <= 1024, "it fits its share of the header");

/* What a scan is given, and what it finds. Code outside scan/ includes scan.h. */
#pragma once

#include "command/symbol/symbols.h"
#include "command/util/memory.h"

enum scan_reach { SCAN_LOST, SCAN_INDIRECT, SCAN_REACHABLE };

/* The result for a group of blocks. */
struct scan_mark {
    enum scan_reach reach;
    char *holder;         /* a global's name, or such as `[stack]`; or NULL */
    uint32_t holder_site; /* otherwise the ledger's site of the block that holds them, or 0 */
};

struct scan_result {
    uint32_t *mark_of_cell; /* the index in `marks` plus one; 0 for none */
    VECTOR(struct scan_mark) marks;
};

/* A loaded module, for naming globals. */
struct scan_module {
    const struct ledger_module *record;
    const char *path;
    struct symbols *symbols; /* may be NULL */
};

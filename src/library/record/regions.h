/* The anonymous mappings of a host, as disjoint ranges with a cell each. For hooks, on any thread.
 *
 * The ranges are in a private treap, so a change costs the logarithm of their number. */
#pragma once

#include "common/ledger/blocks.h"

enum region_owner {
    REGION_NOBODY,
    REGION_ALLOCATOR,
    REGION_PROGRAM,
    REGION_RESERVED, /* the program's, but mapped with no access */
};

struct region {
    uintptr_t start;
    uintptr_t end;
    enum region_owner owner;
    uint32_t site; /* 0: in no profile */
    uint64_t turn; /* orders the changes of all threads */
};

/* Zeroed memory is an empty table. */
struct regions {
    struct lock lock; /* the ledger's growth and the arena are taken under it */
    struct region_node *root;
    struct region_node *spare;
    struct cell_cache cache;
};

/* Takes the range away from the regions of earlier turns, and then adds it unless it is nobody's.
 * Returns false if something found no room. */
bool regions_assign(struct regions *regions, struct blocks *blocks, struct region region);

enum region_owner regions_owner(struct regions *regions, uintptr_t address);

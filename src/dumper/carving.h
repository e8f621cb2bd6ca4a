/* Finds the bytes of each block that a pool has handed on, so that they count once: under the
 * innermost block. */
#pragma once

#include "ledger/reader.h"
#include "util/map.h"
#include "util/memory.h"

typedef VECTOR(struct live_block) block_list;

struct carving {
    /* The snapshot must count these. Another pass could differ by a call that is under way. */
    block_list of_pools;
    struct map by_cell; /* one more than the index */
    VECTOR(uint64_t) amounts;
};

/* Call it first in a snapshot, as it refreshes the reader. */
void carving_find(struct carving *carving, struct reader *reader);

/* Weighted as the block's `space` is. When sampling, it may be larger than that. */
static inline uint64_t carving_of(const struct carving *carving, uint32_t cell)
{
    uint32_t index = carving->amounts.count != 0 ? map_find(&carving->by_cell, cell) : 0;
    return index != 0 ? carving->amounts.at[index - 1] : 0;
}

void carving_free(struct carving *carving);

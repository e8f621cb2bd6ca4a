/* Finds the bytes of each block that a pool has handed on, so that they count once: under the
 * innermost block. */
#pragma once

#include "command/util/map.h"
#include "command/util/memory.h"
#include "common/ledger/reader.h"

typedef VECTOR(struct live_block) block_list;

struct pool_overlap {
    /* The snapshot must count these. Another pass could differ by a call that is under way. */
    block_list of_pools;
    struct map by_cell; /* one more than the index */
    VECTOR(uint64_t) amounts;
};

/* Call it first in a snapshot, as it refreshes the reader. */
void pool_overlap_find(struct pool_overlap *overlap, struct reader *reader);

/* Weighted as the block's `space` is. When sampling, it may be larger than that. */
static inline uint64_t pool_overlap_of(const struct pool_overlap *overlap, uint32_t cell)
{
    uint32_t index = overlap->amounts.count != 0 ? map_find(&overlap->by_cell, cell) : 0;
    return index != 0 ? overlap->amounts.at[index - 1] : 0;
}

void pool_overlap_free(struct pool_overlap *overlap);

/* A pool hands out pieces of a block that it got from malloc or from another pool. This finds those
 * bytes of each block, so that a snapshot counts them once: under the innermost block. */
#pragma once

#include "command/util/map.h"
#include "command/util/memory.h"
#include "common/ledger/reader.h"

typedef VECTOR(struct live_block) block_list;

struct pool_overlap {
    /* The pools' live blocks. The snapshot must count this list, because a second pass over the
     * ledger could differ by a call that is under way. */
    block_list of_pools;
    struct map by_cell; /* one more than the index into `amounts` */
    VECTOR(uint64_t) amounts;
};

/* Call it in a snapshot. */
void pool_overlap_find(struct pool_overlap *overlap, struct reader *reader);

/* The bytes of a block that inner blocks cover, weighted as its `space` is. When sampling, the
 * estimate may be larger than `space`. */
static inline uint64_t pool_overlap_of(const struct pool_overlap *overlap, uint32_t cell)
{
    uint32_t index = overlap->amounts.count != 0 ? map_find(&overlap->by_cell, cell) : 0;
    return index != 0 ? overlap->amounts.at[index - 1] : 0;
}

void pool_overlap_free(struct pool_overlap *overlap);

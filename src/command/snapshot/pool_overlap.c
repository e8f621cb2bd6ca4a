#include "command/snapshot/pool_overlap.h"

#include "command/util/search.h"

#include <string.h>

struct overlap_search {
    struct pool_overlap *overlap;
    block_list pieces; /* the pools' blocks, by address; after nest_pieces only the outermost */
    uint64_t *sums;    /* for each piece, the total space of those before it */
};

static void collect_block(void *argument, const struct live_block *block)
{
    *VECTOR_ADD((block_list *)argument) = *block;
}

static void add_overlap(struct pool_overlap *overlap, const struct live_block *block,
                        uint64_t space)
{
    if (space == 0 || block->size == 0)
        return;
    uint32_t *slot = map_slot(&overlap->by_cell, block->cell);
    if (*slot == 0) {
        *VECTOR_ADD(&overlap->amounts) = 0;
        *slot = (uint32_t)overlap->amounts.count;
    }
    overlap->amounts.at[*slot - 1] += (uint64_t)((__uint128_t)space * block->space / block->size);
}

static int outermost_first(const void *a, const void *b)
{
    const struct live_block *first = a;
    const struct live_block *second = b;
    int order = COMPARE(first->address, second->address);
    order = order != 0 ? order : COMPARE(second->size, first->size);
    return order != 0 ? order : COMPARE(first->site, second->site);
}

static uint64_t end_of(const struct live_block *block)
{
    return block->address + block->size;
}

/* Charges each piece that lies inside another to that one, and keeps only the outermost. */
static void nest_pieces(struct overlap_search *search)
{
    block_list *pieces = &search->pieces;
    VECTOR_SORT(pieces, outermost_first);
    AUTO_FREE block_list open = {0};
    size_t count = 0;
    search->sums = NEW(uint64_t, pieces->count + 1);
    for (size_t i = 0; i < pieces->count; i++) {
        struct live_block piece = pieces->at[i];
        if (piece.size == 0)
            continue;
        while (open.count > 0 && end_of(&open.at[open.count - 1]) < end_of(&piece))
            open.count--;
        if (open.count > 0) {
            add_overlap(search->overlap, &open.at[open.count - 1], piece.space);
        } else {
            search->sums[count + 1] = search->sums[count] + piece.space;
            pieces->at[count++] = piece;
        }
        *VECTOR_ADD(&open) = piece;
    }
    pieces->count = count;
}

/* The outermost pieces are sorted by both their starts and their ends, so both can be searched. */
static void search_block(void *argument, const struct live_block *block)
{
    struct overlap_search *search = argument;
    const struct live_block *pieces = search->pieces.at;
    size_t count = search->pieces.count;
    size_t first = SEARCH_FIRST(i, count, pieces[i].address >= block->address);
    if (first == count || end_of(&pieces[first]) > end_of(block))
        return;
    size_t end = SEARCH_FIRST(i, count, end_of(&pieces[i]) > end_of(block));
    add_overlap(search->overlap, block, search->sums[MAX(first, end)] - search->sums[first]);
}

void pool_overlap_find(struct pool_overlap *overlap, struct reader *reader)
{
    *overlap = (struct pool_overlap){0};
    struct overlap_search search = {.overlap = overlap};
    if (LOAD(&reader->view.header->has_pools))
        reader_visit_blocks(reader, CELL_POOL, collect_block, &overlap->of_pools);
    if (overlap->of_pools.count == 0)
        return;
    memcpy(VECTOR_EXTEND(&search.pieces, overlap->of_pools.count), overlap->of_pools.at,
           overlap->of_pools.count * sizeof *search.pieces.at);
    nest_pieces(&search);
    reader_visit_blocks(reader, CELL_HEAP, search_block, &search);
    free(search.pieces.at);
    free(search.sums);
}

void pool_overlap_free(struct pool_overlap *overlap)
{
    map_free(&overlap->by_cell);
    free(overlap->amounts.at);
    free(overlap->of_pools.at);
}

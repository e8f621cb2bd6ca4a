#include "command/snapshot/pool_overlap.h"

#include <string.h>

struct search {
    struct pool_overlap *overlap;
    block_list pieces;   /* of pools, by address; in the end only the outermost */
    uint64_t *sums;      /* of the space of the pieces before each */
    block_list departed; /* the heap's that have lost their address */
};

static void take_block(void *argument, const struct live_block *block)
{
    *VECTOR_ADD((block_list *)argument) = *block;
}

struct exhumation {
    struct map by_cell;
    struct live_block *blocks;
};

static void take_grave(void *argument, const struct live_block *grave)
{
    struct exhumation *exhumation = argument;
    uint32_t index = map_find(&exhumation->by_cell, grave->cell);
    if (index != 0)
        exhumation->blocks[index - 1].address = grave->address;
}

static void restore_addresses(struct reader *reader, block_list *list)
{
    struct exhumation exhumation = {.blocks = list->at};
    for (uint32_t i = 0; i < list->count; i++)
        if (list->at[i].address == 0)
            *map_slot(&exhumation.by_cell, list->at[i].cell) = i + 1;
    if (exhumation.by_cell.count != 0)
        reader_visit_graves(reader, take_grave, &exhumation);
    map_free(&exhumation.by_cell);
}

static void carve(struct pool_overlap *overlap, const struct live_block *block, uint64_t space)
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

static void nest_pieces(struct search *search)
{
    block_list *pieces = &search->pieces;
    qsort(pieces->at, pieces->count, sizeof *pieces->at, outermost_first);
    block_list open = {0};
    size_t count = 0;
    search->sums = NEW(uint64_t, pieces->count + 1);
    for (size_t i = 0; i < pieces->count; i++) {
        struct live_block piece = pieces->at[i];
        while (open.count > 0 && end_of(&open.at[open.count - 1]) < end_of(&piece))
            open.count--;
        if (open.count > 0) {
            carve(search->overlap, &open.at[open.count - 1], piece.space);
        } else {
            search->sums[count + 1] = search->sums[count] + piece.space;
            pieces->at[count++] = piece;
        }
        *VECTOR_ADD(&open) = piece;
    }
    pieces->count = count;
    free(open.at);
}

/* The outermost pieces are in order of both their starts and their ends. */
static size_t pieces_up_to(const block_list *pieces, uint64_t address, bool by_end)
{
    size_t low = 0;
    for (size_t high = pieces->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (by_end ? end_of(&pieces->at[middle]) <= address : pieces->at[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void search_block(void *argument, const struct live_block *block)
{
    struct search *search = argument;
    if (block->address == 0) {
        *VECTOR_ADD(&search->departed) = *block;
        return;
    }
    size_t first = pieces_up_to(&search->pieces, block->address, false);
    if (first < search->pieces.count && end_of(&search->pieces.at[first]) <= end_of(block))
        carve(search->overlap, block,
              search->sums[MAX(first, pieces_up_to(&search->pieces, end_of(block), true))] -
                  search->sums[first]);
}

void pool_overlap_find(struct pool_overlap *overlap, struct reader *reader)
{
    *overlap = (struct pool_overlap){0};
    struct search search = {.overlap = overlap};
    if (LOAD(&reader->view.header->has_pools))
        reader_visit_blocks(reader, CELL_POOL, take_block, &overlap->of_pools);
    if (overlap->of_pools.count == 0)
        return;
    memcpy(VECTOR_EXTEND(&search.pieces, overlap->of_pools.count), overlap->of_pools.at,
           overlap->of_pools.count * sizeof *search.pieces.at);
    restore_addresses(reader, &search.pieces);
    size_t count = 0;
    for (size_t i = 0; i < search.pieces.count; i++)
        if (search.pieces.at[i].address != 0 && search.pieces.at[i].size != 0)
            search.pieces.at[count++] = search.pieces.at[i];
    search.pieces.count = count;
    nest_pieces(&search);
    reader_visit_blocks(reader, CELL_HEAP, search_block, &search);
    restore_addresses(reader, &search.departed);
    for (size_t i = 0; i < search.departed.count; i++)
        if (search.departed.at[i].address != 0)
            search_block(&search, &search.departed.at[i]);
    free(search.pieces.at);
    free(search.departed.at);
    free(search.sums);
}

void pool_overlap_free(struct pool_overlap *overlap)
{
    map_free(&overlap->by_cell);
    free(overlap->amounts.at);
    free(overlap->of_pools.at);
}

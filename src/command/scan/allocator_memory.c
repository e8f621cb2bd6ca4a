/* Finds the allocator's memory. Its free blocks and its metadata are full of stale pointers, which
 * must not count as roots. */
#include "command/scan/root_search.h"

#include <string.h>

static void add_heaps_in(struct root_search *search, const struct maps_entry *region)
{
    bool is_glibc = search->graph.allocator == ALLOCATOR_GLIBC;
    bool whole =
        strcmp(region->path, "[heap]") == 0
            ? is_glibc || graph_any_starts_in(&search->graph, region->start, region->end)
            : (region->flags & MAPS_NO_RESERVE) && allocator_only_maps(search->graph.allocator);
    if (whole)
        ranges_add(&search->heaps, region->start, region->end, 0);
    else if (is_glibc)
        glibc_find_heaps(search->memory, region, &search->heaps);
}

/* A page with a block on it is the allocator's, whichever that is. */
static void add_pages_of_blocks(struct root_search *search)
{
    struct range run = {0};
    VECTOR_FOR_EACH (block, &search->graph.blocks) {
        uint64_t start = block->start - block->start % OS_PAGE;
        if (start > run.end) {
            ranges_add(&search->heaps, run.start, run.end, 0);
            run.start = start;
        }
        run.end = MAX(run.end, ROUND_UP(block->end, OS_PAGE));
    }
    ranges_add(&search->heaps, run.start, run.end, 0);
}

void allocator_memory_find(struct root_search *search)
{
    VECTOR_FOR_EACH (region, &search->memory->maps)
        if (region->inode == 0 && maps_is_written(region) && !maps_is_ours(region))
            add_heaps_in(search, region);
    add_pages_of_blocks(search);
    ranges_merge(&search->heaps);
}

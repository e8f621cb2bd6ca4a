/* What a scan knows of allocators. Their free memory and their records are full of pointers that
 * hold nothing. */
#include "command/scan/survey.h"

#include <string.h>

#define GLIBC_HEAP (64 * MIB) /* the size and alignment of those of its further arenas */

enum { WORD = sizeof(uint64_t), CHUNK_HEADER = 2 * WORD, CHUNK_FLAGS = 7, CHUNK_IS_MAPPED = 2 };

uint32_t survey_find_unless_chunk(const struct survey *survey, uint64_t address)
{
    uint32_t block = graph_find(&survey->graph, address);
    if (block == GRAPH_NONE || survey->heap_kind != HEAP_GLIBC)
        return block;
    /* glibc points to the headers of free chunks, which start in the last word of a block. */
    const struct range *range = &survey->graph.blocks.list.at[block];
    bool is_chunk =
        address % CHUNK_HEADER == 0 && address > range->start && range->end - address <= WORD;
    return is_chunk ? GRAPH_NONE : block;
}

static uint64_t end_of_chunk(struct space *space, const struct range *block)
{
    uint64_t size = space_word(space, block->start - WORD);
    uint64_t end = block->start + (size & ~(uint64_t)CHUNK_FLAGS) -
                   (size & CHUNK_IS_MAPPED ? CHUNK_HEADER : WORD);
    return MIN(end, block->end + OS_PAGE);
}

/* jemalloc has four classes for each doubling, and the others are no coarser. */
static uint64_t end_of_class(struct space *space, const struct range *block)
{
    (void)space;
    uint64_t size = block->end - block->start;
    uint64_t step = MAX(size_class_floor(size_class_of(size)) / 4, (uint64_t)2 * WORD);
    return size <= WORD + 1 ? block->start + WORD : block->start + ((size - 1) | (step - 1)) + 1;
}

graph_measure *survey_measure(const struct survey *survey)
{
    return survey->heap_kind == HEAP_GLIBC ? end_of_chunk : end_of_class;
}

static void find_glibc_heaps(struct survey *survey, const struct area *area)
{
    for (uint64_t at = ROUND_UP(area->start, GLIBC_HEAP); at < area->end; at += GLIBC_HEAP) {
        struct {
            uint64_t arena, previous, size, accessible;
        } heap;
        /* An arena lies right after the header of its first heap. */
        uint64_t arena_offset = space_word(survey->space, at) % GLIBC_HEAP;
        if (arena_offset >= sizeof heap && arena_offset <= 4 * sizeof heap &&
            space_read(survey->space, at, &heap, sizeof heap) && heap.arena > GLIBC_HEAP &&
            heap.previous % GLIBC_HEAP == 0 && heap.size > 0 && heap.size <= heap.accessible &&
            heap.accessible <= GLIBC_HEAP && heap.accessible % OS_PAGE == 0)
            ranges_add(&survey->heaps, at, at + heap.accessible, 0);
    }
}

static void examine(struct survey *survey, const struct area *area)
{
    const struct graph *graph = &survey->graph;
    bool is_glibc = survey->heap_kind == HEAP_GLIBC;
    bool whole = strcmp(area->path, "[heap]") == 0
                     ? is_glibc || graph_count_to(graph, area->end - 1) >
                                       graph_count_to(graph, area->start - 1)
                     : area->unreserved && (survey->heap_kind == HEAP_JEMALLOC ||
                                            survey->heap_kind == HEAP_MIMALLOC);
    if (whole)
        ranges_add(&survey->heaps, area->start, area->end, 0);
    else if (is_glibc)
        find_glibc_heaps(survey, area);
}

/* A page with a block on it is the allocator's, whichever that is. */
static void add_pages_of_blocks(struct survey *survey)
{
    struct range run = {0};
    for (size_t i = 0; i < survey->graph.blocks.list.count; i++) {
        const struct range *block = &survey->graph.blocks.list.at[i];
        uint64_t start = block->start - block->start % OS_PAGE;
        if (start > run.end) {
            ranges_add(&survey->heaps, run.start, run.end, 0);
            run.start = start;
        }
        run.end = MAX(run.end, ROUND_UP(block->end, OS_PAGE));
    }
    ranges_add(&survey->heaps, run.start, run.end, 0);
}

void survey_heaps(struct survey *survey)
{
    for (size_t i = 0; i < survey->space->areas.count; i++) {
        const struct area *area = &survey->space->areas.at[i];
        if (area->inode == 0 && area->written && !area->ours)
            examine(survey, area);
    }
    add_pages_of_blocks(survey);
    ranges_merge(&survey->heaps);
}

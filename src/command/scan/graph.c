#include "command/scan/graph.h"

#include "command/util/map.h"
#include "common/base/assert.h"

enum { INDEX_STEP = 64 };

static void add_block(void *argument, const struct live_block *block)
{
    struct graph *graph = argument;
    /* A pointer to its end keeps such a block alive: `new T[0]` returns the end of a block that
     * holds only the count. */
    bool held_by_its_end = block->size == 0 || block->size == sizeof(size_t);
    ranges_add(&graph->blocks, block->address, block->address + block->size + held_by_its_end,
               map_pair(block->site, block->cell));
}

void graph_init(struct graph *graph, struct reader *reader, struct host_memory *memory)
{
    *graph = (struct graph){memory, allocator_of(reader), .lowest = UINT64_MAX};
    reader_visit_blocks(reader, CELL_HEAP, add_block, graph);
    ranges_sort(&graph->blocks);
    size_t count = graph->blocks.count;
    graph->index = NEW(uint64_t, count / INDEX_STEP + 1);
    graph->holder_of = NEW(uint32_t, count);
    for (size_t i = 0; i < count; i++) {
        const struct range *block = &graph->blocks.at[i];
        if (i % INDEX_STEP == 0)
            graph->index[i / INDEX_STEP] = block->start;
        graph->lowest = MIN(graph->lowest, block->start);
        graph->highest = MAX(graph->highest, block->end);
        graph->holder_of[i] = GRAPH_NONE;
    }
    for (enum holder_kind kind = 0; kind < HOLDER_KINDS; kind++)
        graph_add_holder(graph, (struct holder){.kind = kind});
}

void graph_free(struct graph *graph)
{
    free(graph->blocks.at);
    free(graph->index);
    free(graph->holders.at);
    free(graph->holder_of);
    free(graph->first_edges);
    free(graph->edges.at);
}

size_t graph_count_to(const struct graph *graph, uint64_t address)
{
    if (address < graph->lowest || graph->blocks.count == 0)
        return 0;
    /* The index fits in the cache, and these loops have no branch to mispredict. With 4 million
     * blocks, SEARCH_FIRST takes 1.7 to 2 times as long. */
    size_t at = 0;
    for (size_t left = (graph->blocks.count - 1) / INDEX_STEP + 1; left > 1; left -= left / 2)
        at += graph->index[at + left / 2] <= address ? left / 2 : 0;
    at *= INDEX_STEP;
    for (size_t left = MIN((size_t)INDEX_STEP, graph->blocks.count - at); left > 1;
         left -= left / 2)
        at += graph->blocks.at[at + left / 2].start <= address ? left / 2 : 0;
    return at + 1;
}

uint32_t graph_add_holder(struct graph *graph, struct holder holder)
{
    *VECTOR_ADD(&graph->holders) = holder;
    return (uint32_t)graph->holders.count - 1;
}

bool graph_prefers(const struct graph *graph, uint32_t block, enum holder_kind kind)
{
    uint32_t holder = graph->holder_of[block];
    return holder == GRAPH_NONE || kind < graph->holders.at[holder].kind;
}

void graph_add_root(struct graph *graph, uint32_t block, uint32_t holder)
{
    ASSERT(holder < graph->holders.count);
    if (block != GRAPH_NONE && graph_prefers(graph, block, graph->holders.at[holder].kind))
        graph->holder_of[block] = holder;
}

void graph_add_roots(struct graph *graph, uint64_t start, uint64_t end, enum holder_kind kind)
{
    for (struct words words = {.next = start, .end = end}; host_memory_next(graph->memory, &words);)
        for (size_t i = 0; i < words.count; i++)
            if (kind == HOLDER_INHERITED)
                graph_add_root(graph, graph_find_strict(graph, words.at[i]), kind);
            else
                graph_add_root(graph, graph_find(graph, words.at[i]), kind);
}

static void link_block(struct graph *graph, uint32_t block, uint64_t end)
{
    uint32_t last = block;
    struct words words = {.next = graph->blocks.at[block].start, .end = end};
    while (host_memory_next(graph->memory, &words)) {
        for (size_t i = 0; i < words.count; i++) {
            uint32_t target = graph_find(graph, words.at[i]);
            if (target != GRAPH_NONE && target != block && target != last)
                *VECTOR_ADD(&graph->edges) = last = target;
        }
    }
}

void graph_link(struct graph *graph, bool slack)
{
    size_t count = graph->blocks.count;
    graph->first_edges = NEW(size_t, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const struct range *block = &graph->blocks.at[i];
        uint64_t usable = slack && block->start < block->end
                              ? allocator_usable_end(graph->allocator, graph->memory, block)
                              : 0;
        usable = i + 1 < count ? MIN(usable, block[1].start) : usable;
        link_block(graph, i, MAX(block->end, usable));
        graph->first_edges[i + 1] = graph->edges.count;
    }
}

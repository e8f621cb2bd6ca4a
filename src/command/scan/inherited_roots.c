/* Finds the roots in the blocks that a forked process has inherited, which its ledger lacks. A
 * pointer anywhere in the allocator's memory counts, but only one in such a block is sure. */
#include "command/allocator/glibc_chunks.h"
#include "command/scan/root_search.h"

static void add_block(struct graph *graph, struct range block)
{
    struct words words = {.next = block.start, .end = block.end};
    while (host_memory_next(graph->memory, &words))
        for (size_t i = 0; i < words.count; i++)
            graph_add_root(graph, graph_find_strict(graph, words.at[i]), HOLDER_INHERITED_BLOCK);
}

void inherited_roots_find(struct root_search *search)
{
    if (!search->reader->view.header->forked || search->graph.allocator != ALLOCATOR_GLIBC)
        return;
    AUTO_FREE struct ranges used = {0};
    VECTOR_FOR_EACH (heap, &search->heaps)
        glibc_chunks_in_use(search->memory, &search->heaps, *heap, &used);
    VECTOR_FOR_EACH (block, &used)
        if (!graph_any_starts_in(&search->graph, block->start, block->end))
            add_block(&search->graph, *block);
}

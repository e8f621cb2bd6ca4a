#include "command/allocator/glibc_chunks.h"

#include "command/allocator/glibc.h"
#include "common/base/os.h"

enum { SIZE_FLAGS = 7, PREVIOUS_IN_USE = 1, LINK_SHIFT = 12 };

/* A chunk in a thread's cache or a fast bin is free, though marked as in use. Its first word links
 * it to the next or to none, and is mixed with its own address. */
static bool may_be_cached(struct host_memory *memory, const struct ranges *heaps, uint64_t block)
{
    uint64_t link = host_memory_word(memory, block) ^ block >> LINK_SHIFT;
    return link == 0 || (link % GLIBC_CHUNK_HEADER == 0 && ranges_find(heaps, link) != NULL);
}

/* Returns where the chain of chunks from `at` stops. The last, or top, chunk is always free. */
static uint64_t walk(struct host_memory *memory, const struct ranges *heaps, uint64_t at,
                     uint64_t end, struct ranges *used)
{
    for (;;) {
        uint64_t size = host_memory_word(memory, at + WORD) & ~(uint64_t)SIZE_FLAGS;
        if (size == 0 || size % GLIBC_CHUNK_HEADER != 0 || size > end - at)
            return at;
        uint64_t block = at + GLIBC_CHUNK_HEADER;
        at += size;
        if (at == end)
            return at;
        if (!may_be_cached(memory, heaps, block) &&
            (host_memory_word(memory, at + WORD) & PREVIOUS_IN_USE))
            ranges_add(used, block, at + WORD, 0);
    }
}

void glibc_chunks_in_use(struct host_memory *memory, const struct ranges *heaps, struct range heap,
                         struct ranges *used)
{
    size_t before = used->count;
    /* In all arenas but the main one, a header of a size that varies precedes the first chunk. */
    for (uint64_t at = heap.start; at < MIN(heap.start + OS_PAGE, heap.end);) {
        uint64_t stop = walk(memory, heaps, at, heap.end, used);
        if (stop == heap.end)
            return;
        used->count = before;
        at = stop + GLIBC_CHUNK_HEADER;
    }
}

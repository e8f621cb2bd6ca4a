#include "command/allocator/allocator.h"

#include <string.h>

enum allocator_kind allocator_named(const char *name)
{
    static const char *const names[ALLOCATOR_OTHER] = {"glibc", "jemalloc", "tcmalloc", "mimalloc"};
    enum allocator_kind kind = 0;
    while (kind < ALLOCATOR_OTHER && strcmp(name, names[kind]) != 0)
        kind++;
    return kind;
}

enum allocator_kind allocator_of(const struct reader *reader)
{
    char name[LEDGER_MAX_TEXT + 1];
    const struct ledger_header *header = reader->view.header;
    enum allocator_kind kind =
        allocator_named(reader_text(reader, UNTRUSTED(header->allocator), name));
    bool by_pages = ACQUIRE(&header->statistics.known) & STATISTICS_ROUNDS_TO_PAGES;
    return kind == ALLOCATOR_JEMALLOC && by_pages ? ALLOCATOR_JEMALLOC_BY_PAGES : kind;
}

uint64_t allocator_usable_end(enum allocator_kind kind, struct host_memory *memory,
                              const struct range *block)
{
    if (kind == ALLOCATOR_GLIBC)
        return glibc_usable_end(memory, block);
    /* No allocator's classes are coarser than jemalloc's. A scan makes the range of an 8-byte block
     * one byte longer, which must not lift it into the next class. */
    uint64_t size = block->end - block->start;
    kind = kind == ALLOCATOR_JEMALLOC_BY_PAGES ? kind : ALLOCATOR_JEMALLOC;
    return allocator_footprint(kind, block->start, size - (size == WORD + 1)).end;
}

/* The bytes that an allocator sets aside for a block, by its published size classes. */
#pragma once

#include "common/base/compiler.h"

#include <stdint.h>

enum heap_kind { HEAP_OTHER, HEAP_GLIBC, HEAP_JEMALLOC, HEAP_TCMALLOC, HEAP_MIMALLOC };

struct footprint {
    uintptr_t start;
    uintptr_t end;
};

/* Rounds up to one of 2^bits classes in each doubling, which lie between these steps apart. */
static inline uint64_t footprint_class(uint64_t size, unsigned bits, uint64_t longest_step)
{
    enum { SMALLEST = 8, SHORTEST_STEP = 16 };
    if (size <= SMALLEST)
        return SMALLEST;
    uint64_t step = (uint64_t)1 << (63 - __builtin_clzll(size - 1)) >> bits;
    step = MIN(MAX(step, (uint64_t)SHORTEST_STEP), longest_step);
    return (size + step - 1) & -step;
}

static inline struct footprint footprint_of(enum heap_kind heap, uintptr_t address, uint64_t size)
{
    enum { HEADER = 8, ALIGNMENT = 16, SMALLEST_CHUNK = 32 };
    switch (heap) {
    case HEAP_GLIBC:
        address -= HEADER;
        size = MAX(ROUND_UP(size + HEADER, ALIGNMENT), (uint64_t)SMALLEST_CHUNK);
        break;
    case HEAP_JEMALLOC:
        size = footprint_class(size, 2, UINT64_MAX);
        break;
    case HEAP_TCMALLOC:
        size = footprint_class(size, 3, 8 * KIB);
        break;
    case HEAP_MIMALLOC:
        size = footprint_class(size, 2, 64 * KIB);
        break;
    default:
        size = MAX(size, (uint64_t)1);
    }
    return (struct footprint){address, address + size};
}

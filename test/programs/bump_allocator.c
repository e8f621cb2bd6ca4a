/* An allocator that is safe in signal handlers, as it never reuses memory. Its calloc and realloc
 * are built on its exported malloc. */
#include "program.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER = 16 };

static _Alignas(HEADER) char heap[1 << 30];
static _Atomic size_t used;

void *malloc(size_t size)
{
    size_t start = atomic_fetch_add(&used, HEADER + (size + HEADER - 1) / HEADER * HEADER);
    if (size > sizeof heap || start + HEADER + size > sizeof heap)
        return NULL;
    memcpy(heap + start, &size, sizeof size);
    return heap + start + HEADER;
}

void free(void *block)
{
    (void)block;
}

void *calloc(size_t count, size_t size)
{
    return keep(malloc(count * size));
}

void *realloc(void *block, size_t size)
{
    void *moved = malloc(size);
    if (block != NULL && moved != NULL) {
        size_t old = ((size_t *)block)[-2];
        memcpy(moved, block, old < size ? old : size);
        free(block);
    }
    return moved;
}

/* An allocator that never reuses memory. Its copy_text, which a test exports as strdup and the
 * like, does not go through malloc. It is enough for one thread that calls no aligned function. */
#include <stdlib.h>
#include <string.h>

char *copy_text(const char *text);

static void *take(size_t size)
{
    static _Alignas(16) char arena[1 << 22];
    static size_t used;
    char *block = arena + used;
    used += (size / 16 + 1) * 16;
    return used < sizeof arena / 2 ? block : NULL;
}

void *malloc(size_t size)
{
#ifdef BY_REALLOC
    void *volatile nothing = NULL;
    return realloc(nothing, size);
#else
    return take(size);
#endif
}

void *calloc(size_t count, size_t size)
{
    return take(count * size);
}

void *realloc(void *block, size_t size)
{
    void *moved = take(size);
    return block != NULL && moved != NULL ? memmove(moved, block, size) : moved;
}

void free(void *block)
{
    (void)block;
}

char *copy_text(const char *text)
{
    return memcpy(take(strlen(text) + 1), text, strlen(text) + 1);
}

/* A preload that wraps the allocator as tools do. It looks the next one up at every call. */
#include <dlfcn.h>
#include <stdlib.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

void *malloc(size_t size)
{
    return NEXT(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
    return NEXT(calloc)(count, size);
}

void *realloc(void *block, size_t size)
{
    return NEXT(realloc)(block, size);
}

void free(void *block)
{
    NEXT(free)(block);
}

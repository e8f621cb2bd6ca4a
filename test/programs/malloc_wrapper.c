/* A preload that wraps the allocator as tools do. It looks the next one up at every call. With
 * -DBY_REALLOC, its malloc is built on the first realloc in the process. */
#include <dlfcn.h>
#include <stdlib.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

void *malloc(size_t size)
{
#ifdef BY_REALLOC
    void *volatile nothing = NULL;
    return realloc(nothing, size);
#else
    return NEXT(malloc)(size);
#endif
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

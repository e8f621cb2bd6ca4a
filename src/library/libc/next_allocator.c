#include "library/libc/next_allocator.h"

#include "common/base/os.h"
#include "library/record/host.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

static void *first_malloc(size_t size)
{
    return allocator_find()->malloc(size);
}

static void *first_calloc(size_t count, size_t size)
{
    return allocator_find()->calloc(count, size);
}

static void *first_realloc(void *block, size_t size)
{
    return allocator_find()->realloc(block, size);
}

static void first_free(void *block)
{
    allocator_find()->free(block);
}

struct allocator allocator = {
    .malloc = first_malloc,
    .calloc = first_calloc,
    .realloc = first_realloc,
    .free = first_free,
};

/* jemalloc has no pvalloc, and its free would crash on a block from glibc's. */
static void *pvalloc_by_memalign(size_t size)
{
    if (size > SIZE_MAX - OS_PAGE) {
        errno = ENOMEM;
        return NULL;
    }
    return allocator.memalign(OS_PAGE, ROUND_UP(size, OS_PAGE));
}

const struct allocator *allocator_find(void)
{
    if (LIKELY(ACQUIRE(&allocator.image) != NULL))
        return &allocator;
    struct link_map *image = image_next_defining("malloc");
    allocator.malloc = NEXT(malloc);
    allocator.calloc = NEXT(calloc);
    allocator.realloc = NEXT(realloc);
    allocator.free = NEXT(free);
    allocator.posix_memalign = NEXT(posix_memalign);
    allocator.aligned_alloc = NEXT(aligned_alloc);
    allocator.memalign = NEXT(memalign);
    allocator.valloc = NEXT(valloc);
    allocator.pvalloc = image_symbol(image, "pvalloc") ? NEXT(pvalloc) : pvalloc_by_memalign;
    RELEASE(&allocator.image, image);
    return &allocator;
}

const char *allocator_name(const struct link_map *image)
{
    static const struct {
        const char *symbol;
        const char *name;
    } known[] = {
        {"gnu_get_libc_version", "glibc"},
        {"mallctl", "jemalloc"},
        {"tc_malloc", "tcmalloc"},
        {"mi_malloc", "mimalloc"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (image_symbol(image, known[i].symbol) != NULL)
            return known[i].name;
    return image == image_of_program() ? "the program's own" : text_base_name(image->l_name);
}

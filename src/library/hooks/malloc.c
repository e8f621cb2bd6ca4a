/* The C allocation functions. Each returns the allocator's result and errno as they are.
 *
 * An allocator may build one of its functions from another, so allocations are ignored during any
 * call but malloc, on which the rest would be built. */
#include "library/hooks/malloc.h"

#include "common/base/os.h"
#include "library/libc/next_allocator.h"
#include "library/libc/rebind.h"
#include "library/record/record.h"

#include <malloc.h>
#include <stdlib.h>

static NOINLINE void *recorded_malloc(size_t size)
{
    return record_allocation(allocator.malloc(size), size, CPU_CALLER());
}

EXPORT void *malloc(size_t size)
{
    return UNLIKELY(sampler_is_due(size)) ? recorded_malloc(size) : allocator.malloc(size);
}

static NOINLINE void recorded_free(void *block)
{
    if (block != NULL)
        record_free(block);
    allocator.free(block);
}

EXPORT void free(void *block)
{
    if (UNLIKELY(filter_may_hold(block)))
        recorded_free(block);
    else
        allocator.free(block);
}

void hooks_free(void *block) __attribute__((alias("free"), nothrow, leaf));

static NOINLINE void *recorded_calloc(size_t count, size_t size)
{
    uint32_t pass = host_ignore();
    void *block = allocator.calloc(count, size);
    host_heed(pass);
    return record_allocation(block, count * size, CPU_CALLER());
}

EXPORT void *calloc(size_t count, size_t size)
{
    return UNLIKELY(sampler_is_due(count * size)) ? recorded_calloc(count, size)
                                                  : allocator.calloc(count, size);
}

ALWAYS_INLINE void *reallocate(void *block, size_t size, struct registers caller)
{
    uint32_t cell = record_detach(block);
    uint32_t pass = host_ignore();
    void *moved = allocator.realloc(block, size);
    host_heed(pass);
    record_move(cell, block, moved, size, caller);
    return moved;
}

static NOINLINE void *recorded_realloc(void *block, size_t size)
{
    return reallocate(block, size, CPU_CALLER());
}

EXPORT void *realloc(void *block, size_t size)
{
    return UNLIKELY(filter_may_hold(block) || sampler_is_due(size))
               ? recorded_realloc(block, size)
               : allocator.realloc(block, size);
}

void *hooks_realloc(void *block, size_t size, struct registers caller)
{
    return reallocate(block, size, caller);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    uint32_t pass = host_ignore();
    int error = allocator_find()->posix_memalign(result, alignment, size);
    host_heed(pass);
    if (error == 0)
        record_if_due(*result, size, CPU_CALLER());
    return error;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    uint32_t pass = host_ignore();
    void *block = allocator_find()->aligned_alloc(alignment, size);
    host_heed(pass);
    return record_if_due(block, size, CPU_CALLER());
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    uint32_t pass = host_ignore();
    void *block = allocator_find()->memalign(alignment, size);
    host_heed(pass);
    return record_if_due(block, size, CPU_CALLER());
}

EXPORT void *valloc(size_t size)
{
    uint32_t pass = host_ignore();
    void *block = allocator_find()->valloc(size);
    host_heed(pass);
    return record_if_due(block, size, CPU_CALLER());
}

EXPORT void *pvalloc(size_t size)
{
    uint32_t pass = host_ignore();
    void *block = allocator_find()->pvalloc(size);
    host_heed(pass);
    /* Whole pages are what the caller asks for. */
    return record_if_due(block, ROUND_UP(size, OS_PAGE), CPU_CALLER());
}

/* C23 lets these call free. That may be one which comes before ours, and owns the block. */
EXPORT void free_sized(void *block, size_t size);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

void free_sized(void *block, size_t size)
{
    (void)size;
    free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    free(block);
}

void hooks_replace_definitions(const struct link_map *allocator_image)
{
    static const char *const names[] = {
        "malloc",        "calloc",   "realloc", "free",    "posix_memalign",
        "aligned_alloc", "memalign", "valloc",  "pvalloc",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Elf64_Sym *symbol = image_symbol(allocator_image, names[i]);
        if (symbol != NULL && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            image_next_defining(names[i]) == allocator_image)
            rebind_definition(allocator_image, symbol, image_function(image_of_self(), names[i]));
    }
}

/* The hooks for what an allocator offers beside the C functions: the C++ operators, and jemalloc's
 * mallocx family. */
#include "library/hooks/list.h"
#include "library/process/start.h"

#include <errno.h>

/* After a failure, the allocator's own operator runs the new-handler and throws. If it does find
 * memory, that may or may not have come through a hook. */
static COLD void *retry_new(new_operator *original, size_t size, size_t second, size_t third)
{
    void *block = original(size, second, third);
    uint32_t cell = record_detach(block);
    record_reattach(cell, block);
    return cell != 0 ? block : process_record_if_due(block, size, CPU_CALLER());
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define NEW_HOOK(name, allocation)                                                                 \
    void *hook_##name(size_t size, size_t second, size_t third)                                    \
    {                                                                                              \
        void *block = allocation;                                                                  \
        return LIKELY(block != NULL) ? process_record_if_due(block, size, CPU_CALLER())            \
                                     : retry_new(real.name, size, second, third);                  \
    }
#define PLAIN_NEW_HOOK(name) NEW_HOOK(name, real.malloc(size))
#define ALIGNED_NEW_HOOK(name) NEW_HOOK(name, real.memalign(second, size))
// NOLINTEND(bugprone-macro-parentheses)

NEW_OPERATORS(PLAIN_NEW_HOOK)
ALIGNED_NEW_OPERATORS(ALIGNED_NEW_HOOK)

/* Every form of delete comes here too. */
void hook_cfree(void *block)
{
    record_free_if_held(block);
    real.free(block);
}

/* glibc's goes through realloc, but mimalloc's does not. */
void *hook_reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return realloc(block, total);
    errno = ENOMEM;
    return NULL;
}

void *hook_mallocx(size_t size, int flags)
{
    return process_record_if_due(real.mallocx(size, flags), size, CPU_CALLER());
}

void *hook_rallocx(void *block, size_t size, int flags)
{
    process_start();
    uint32_t cell = record_detach(block);
    void *moved = real.rallocx(block, size, flags);
    record_move(cell, block, moved, MAX(size, (size_t)1), CPU_CALLER());
    return moved;
}

size_t hook_xallocx(void *block, size_t size, size_t extra, int flags)
{
    process_start();
    size_t usable = real.xallocx(block, size, extra, flags);
    if (usable >= size) {
        size += MIN(extra, usable - size);
        record_move(record_detach(block), block, block, size, CPU_CALLER());
    }
    return usable;
}

void hook_dallocx(void *block, int flags)
{
    record_free_if_held(block);
    real.dallocx(block, flags);
}

void hook_sdallocx(void *block, size_t size, int flags)
{
    record_free_if_held(block);
    real.sdallocx(block, size, flags);
}

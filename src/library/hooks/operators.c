#include "library/hooks/operators.h"

#include "library/hooks/malloc.h"
#include "library/libc/next_allocator.h"
#include "library/libc/rebind.h"
#include "library/record/record.h"
#include "library/record/warn.h"

#include <errno.h>
#include <string.h>

/* Every form of new takes a size, then perhaps an alignment, then perhaps a tag. */
typedef void *new_operator(size_t size, size_t second, size_t third);

enum { NEW_FORMS = 8 };

static struct {
    new_operator *new_forms[NEW_FORMS];
    void *(*mallocx)(size_t size, int flags);
    void *(*rallocx)(void *block, size_t size, int flags);
    size_t (*xallocx)(void *block, size_t size, size_t extra, int flags);
    void (*dallocx)(void *block, int flags);
    void (*sdallocx)(void *block, size_t size, int flags);
} real;

/* The allocator's operator runs the new-handler, and throws. If it does find memory, it may or may
 * not have come through a hook for it. */
static COLD void *retry_new(unsigned form, size_t size, size_t second, size_t third)
{
    void *block = real.new_forms[form](size, second, third);
    uint32_t cell = record_detach(block);
    record_reattach(cell, block);
    return cell != 0 ? block : record_if_due(block, size, CPU_CALLER());
}

ALWAYS_INLINE void *allocate(unsigned form, bool aligned, size_t size, size_t second, size_t third,
                             struct registers caller)
{
    void *block = aligned ? allocator.memalign(second, size) : allocator.malloc(size);
    return LIKELY(block != NULL) ? record_if_due(block, size, caller)
                                 : retry_new(form, size, second, third);
}

#define NEW_FORM(form, aligned)                                                                    \
    static void *new_##form(size_t size, size_t second, size_t third)                              \
    {                                                                                              \
        return allocate(form, aligned, size, second, third, CPU_CALLER());                         \
    }

NEW_FORM(0, false)
NEW_FORM(1, false)
NEW_FORM(2, false)
NEW_FORM(3, false)
NEW_FORM(4, true)
NEW_FORM(5, true)
NEW_FORM(6, true)
NEW_FORM(7, true)

static void *hook_mallocx(size_t size, int flags)
{
    return record_if_due(real.mallocx(size, flags), size, CPU_CALLER());
}

static void *hook_rallocx(void *block, size_t size, int flags)
{
    uint32_t cell = record_detach(block);
    void *moved = real.rallocx(block, size, flags);
    record_move(cell, block, moved, MAX(size, (size_t)1), CPU_CALLER());
    return moved;
}

static size_t hook_xallocx(void *block, size_t size, size_t extra, int flags)
{
    size_t usable = real.xallocx(block, size, extra, flags);
    if (usable >= size) {
        size += MIN(extra, usable - size);
        record_move(record_detach(block), block, block, size, CPU_CALLER());
    }
    return usable;
}

static void hook_dallocx(void *block, int flags)
{
    if (filter_may_hold(block))
        record_free(block);
    real.dallocx(block, flags);
}

static void hook_sdallocx(void *block, size_t size, int flags)
{
    if (filter_may_hold(block))
        record_free(block);
    real.sdallocx(block, size, flags);
}

/* glibc's goes through realloc, but mimalloc's does not. */
static void *hook_reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return hooks_realloc(block, total, CPU_CALLER());
    errno = ENOMEM;
    return NULL;
}

#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"
#define DELETE(name)                                                                               \
    {                                                                                              \
        name, (void *)hooks_free, NULL                                                             \
    }
#define DELETES(name)                                                                              \
    DELETE(name), DELETE(name NOTHROW), DELETE(name ALIGNED), DELETE(name ALIGNED NOTHROW),        \
        DELETE(name "m"), DELETE(name "m" ALIGNED)
#define NEW(name, form)                                                                            \
    {                                                                                              \
        name, (void *)new_##form, &real.new_forms[form]                                            \
    }
#define SAME_NAME(name)                                                                            \
    {                                                                                              \
#name, (void *)hook_##name, &real.name                                                     \
    }

static const struct redirection {
    const char *name;
    void *hook;
    void *real; /* where to keep the allocator's function, or NULL */
} REDIRECTIONS[] = {
    NEW("_Znwm", 0),
    NEW("_Znam", 1),
    NEW("_Znwm" NOTHROW, 2),
    NEW("_Znam" NOTHROW, 3),
    NEW("_Znwm" ALIGNED, 4),
    NEW("_Znam" ALIGNED, 5),
    NEW("_Znwm" ALIGNED NOTHROW, 6),
    NEW("_Znam" ALIGNED NOTHROW, 7),
    DELETES("_ZdlPv"),
    DELETES("_ZdaPv"),
    DELETE("cfree"),
    SAME_NAME(mallocx),
    SAME_NAME(rallocx),
    SAME_NAME(xallocx),
    SAME_NAME(dallocx),
    SAME_NAME(sdallocx),
    {"reallocarray", (void *)hook_reallocarray, NULL},
};

static void *choose(const char *name, void *current, void *argument)
{
    void *const *originals = argument;
    for (size_t i = 0; current != NULL && i < COUNT_OF(REDIRECTIONS); i++)
        if (current == originals[i] && strcmp(name, REDIRECTIONS[i].name) == 0)
            return REDIRECTIONS[i].hook;
    return current;
}

void extended_hook(void)
{
    const struct link_map *image = allocator_find()->image;
    if (image_defining(image_of_program(), "malloc") != image_of_self())
        return;
    /* Not for another allocator, which may look itself up, or stand on glibc's. */
    if (image_symbol(image, "gnu_get_libc_version") != NULL) {
        hooks_replace_definitions(image);
        return;
    }
    void *originals[COUNT_OF(REDIRECTIONS)];
    bool all = true;
    for (size_t i = 0; i < COUNT_OF(REDIRECTIONS); i++) {
        const struct redirection *entry = &REDIRECTIONS[i];
        Elf64_Sym *symbol = image_symbol(image, entry->name);
        originals[i] = symbol != NULL && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
                           ? image_function(image, entry->name)
                           : NULL;
        if (entry->real != NULL)
            memcpy(entry->real, &originals[i], sizeof originals[i]);
        if (originals[i] != NULL)
            all &= rebind_definition(image, symbol, entry->hook);
    }
    for (const struct link_map *map = image_of_program(); map != NULL; map = map->l_next)
        all &= rebind_references(map, choose, originals);
    if (!all)
        warn_of_blindness(
            "the allocator's new, delete and mallocx cannot be hooked here, so figures "
            "may be wrong; run on glibc's allocator, or allow mprotect");
}

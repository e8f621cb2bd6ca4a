#include "library/hooks/install.h"

#include "library/hooks/list.h"
#include "library/hooks/own_names.h"
#include "library/host/settings.h"
#include "library/host/warn.h"
#include "library/libc/allocator.h"
#include "library/libc/rebind.h"
#include "library/process/other_allocators.h"
#include "library/process/programs.h"
#include "library/time/cpu_sampler.h"
#include "library/time/time_queue.h"

#include <errno.h>
#include <string.h>

#define HOOK(name) {#name, (void *)hook_##name, &real.name, NULL},
#define ALIAS(symbol, name) {#symbol, (void *)hook_##name, NULL, NULL},

static struct redirect allocator_redirects[] = {ALLOCATOR_HOOKS(HOOK, ALIAS){0}};
static struct redirect cpu_redirects[] = {CPU_HOOKS(HOOK, ALIAS){0}};
static struct redirect lock_redirects[] = {LOCK_HOOKS(HOOK, ALIAS){0}};
static struct redirect spawn_redirects[] = {SPAWN_HOOKS(HOOK, ALIAS){0}};

static Elf64_Sym *function_symbol(const struct link_map *image, const char *name)
{
    Elf64_Sym *symbol = image_symbol(image, name);
    return symbol != NULL && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? symbol : NULL;
}

struct redirection {
    const struct link_map *image;
    const struct redirect *table;
    uintptr_t lowest, highest; /* of the originals */
};

static void *choose_hook(const char *name, void *current, void *argument)
{
    const struct redirection *redirection = argument;
    if ((uintptr_t)current < redirection->lowest || (uintptr_t)current > redirection->highest)
        return current;
    for (const struct redirect *entry = redirection->table; entry->name != NULL; entry++)
        if (current == entry->original && strcmp(name, entry->name) == 0)
            return entry->hook;
    return current;
}

/* An allocator builds its functions from each other, so its calls to itself must pass by the hooks,
 * even those that are not bound yet. But its C++ code may delete what the host's has made. */
static void *choose_within_allocator(const char *name, void *current, void *argument)
{
    const struct redirection *redirection = argument;
    if (text_starts_with(name, "_Z"))
        return choose_hook(name, current, argument);
    for (const struct redirect *entry = redirection->table; entry->name != NULL; entry++)
        if (entry->original != NULL && strcmp(name, entry->name) == 0 &&
            image_defining(image_of_program(), name) == redirection->image)
            return entry->original;
    return current;
}

/* Changes the image's definitions, for later lookups, and then the references that are already
 * bound. Returns false if a page could not be written. */
static bool redirect(const struct link_map *image, struct redirect *table)
{
    struct redirection redirection = {image, table, UINTPTR_MAX, 0};
    bool all = true;
    for (struct redirect *entry = table; entry->name != NULL; entry++) {
        Elf64_Sym *symbol = function_symbol(image, entry->name);
        if (symbol == NULL)
            continue;
        entry->original = image_function(image, entry->name);
        redirection.lowest = MIN(redirection.lowest, (uintptr_t)entry->original);
        redirection.highest = MAX(redirection.highest, (uintptr_t)entry->original);
        if (entry->real != NULL)
            memcpy(entry->real, &entry->original, sizeof entry->original);
        all &= rebind_versions(image, symbol, entry->hook);
    }
    const struct link_map *allocator = image != image_of_glibc() ? image : NULL;
    for (const struct link_map *map = image_of_program(); map != NULL; map = map->l_next)
        if (!image_is_self(map))
            all &= rebind_references(map, map == allocator ? choose_within_allocator : choose_hook,
                                     &redirection);
    return all;
}

/* Sends lookups that skip the global scope, as under RTLD_DEEPBIND, to an exported hook too. */
static void redirect_to_exported(const struct link_map *image, const char *name)
{
    Elf64_Sym *symbol = function_symbol(image, name);
    if (symbol != NULL && image_next_defining(name) == image)
        rebind_definition(image, symbol, image_function(image_of_self(), name));
}

static void *note_lookup(const char *name, void *current, void *found)
{
    *(bool *)found |= strcmp(name, "dlsym") == 0 || strcmp(name, "dlvsym") == 0;
    return current;
}

/* Such an allocator may look up its own malloc, and must not get a hook for it. */
static bool may_be_wrapper(const struct link_map *image)
{
    bool looks_up = false;
    if (!allocator_is_known())
        rebind_references(image, note_lookup, &looks_up);
    return looks_up;
}

static void install_for_allocator(void)
{
    const struct link_map *image = allocator_image();
    real_find_allocator();
    if (REAL(dlmopen) != NULL)
        redirect_to_exported(image_of_glibc(), "dlmopen");
    if (!image_is_self(image_defining(image_of_program(), "malloc")))
        return;
    bool all = true;
    if (may_be_wrapper(image)) {
        real_shield_allocator();
    } else {
#define TO_EXPORTED(name) redirect_to_exported(image, #name);
        MALLOC_HOOKS(TO_EXPORTED)
        TO_EXPORTED(free_sized)
        TO_EXPORTED(free_aligned_sized)
    }
    if (image != image_of_glibc()) {
        all &= redirect(image_of_glibc(), hidden_glibc_redirects);
        all &= redirect(image, allocator_redirects);
        all &= redirect(image, own_name_redirects);
    }
    if (!all)
        host_report_unseen(
            "the allocator's new, delete and own functions cannot be hooked here, so "
            "figures may be wrong; run on glibc's allocator, or allow mprotect");
}

static void examine(const struct link_map *image)
{
    if (!other_allocators_examine(image))
        return;
    /* The first allocator may be a thin layer over this one. */
    if (!allocator_is_known())
        real_shield_allocator();
    if (!redirect(image, own_names_make_alarms()))
        other_allocators_report(image);
}

/* How many images were there when the hooks were put in. */
static size_t first_images;

static bool is_among_first(const struct link_map *image)
{
    size_t before = 0;
    while ((image = image->l_prev) != NULL)
        before++;
    return before < first_images;
}

void hooks_start_now(void)
{
    static bool installed;
    process_start();
    if (installed || hook_guard_is_inside() || host_header() == NULL)
        return;
    installed = true;
    uint32_t mode = hook_guard_mark_inside();
    install_for_allocator();
    for (const struct link_map *map = image_of_program(); map != NULL; map = map->l_next) {
        examine(map);
        first_images++;
    }
    hook_guard_restore(mode);
}

/* The C library's start files make each image call this, if it exists, before its constructors. So
 * the hooks are in before any of those allocates, and we learn of each library that is opened
 * later, while the loader's lock is held. */
void __gmon_start__(void) // NOLINT(bugprone-reserved-identifier)
{
    int saved = errno;
    hooks_start();
    const struct link_map *image = image_locate(CPU_CALLER().pc - 1).image;
    uint32_t mode = hook_guard_mark_inside();
    if (mode != GUARD_INSIDE && host_header() != NULL && image != NULL && !is_among_first(image))
        examine(image);
    hook_guard_restore(mode);
    errno = saved;
}

void hooks_install_for_check(void)
{
    if (programs_are_noted() && !redirect(image_of_glibc(), spawn_redirects))
        programs_note_gap();
}

void hooks_install_for_time(void)
{
    if (!time_queue_exists())
        return;
    bool all = true;
    if (cpu_sampler_is_wanted())
        all &= redirect(image_of_glibc(), cpu_redirects);
    if (settings->options.events & EVENTS_LOCK)
        all &= redirect(image_of_glibc(), lock_redirects);
    if (!all)
        WARN_ONCE(WARNING_TIME, "glibc's functions cannot be hooked here, so time profiles may be "
                                "incomplete; allow mprotect");
}

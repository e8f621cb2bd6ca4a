#include "library/hooks/install.h"

#include "library/hooks/list.h"
#include "library/host/settings.h"
#include "library/host/warn.h"
#include "library/libc/allocator.h"
#include "library/libc/rebind.h"
#include "library/time/cpu_sampler.h"
#include "library/time/time_queue.h"

#include <string.h>

/* Each table ends with an entry that has no name. */
struct redirect {
    const char *name;
    void *hook;
    void *real;     /* where the hook looks for the original; NULL for an alias */
    void *original; /* NULL if the image has no such function */
};

#define HOOK(name) {#name, (void *)hook_##name, &real.name, NULL},
#define ALIAS(symbol, name) {#symbol, (void *)hook_##name, NULL, NULL},

static struct redirect allocator_redirects[] = {ALLOCATOR_HOOKS(HOOK, ALIAS){0}};
static struct redirect time_redirects[] = {TIME_HOOKS(HOOK, ALIAS){0}};
static struct redirect cpu_redirects[] = {CPU_HOOKS(HOOK, ALIAS){0}};
static struct redirect lock_redirects[] = {LOCK_HOOKS(HOOK, ALIAS){0}};

static Elf64_Sym *function_symbol(const struct link_map *image, const char *name)
{
    Elf64_Sym *symbol = image_symbol(image, name);
    return symbol != NULL && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? symbol : NULL;
}

static void *choose_hook(const char *name, void *current, void *table)
{
    for (const struct redirect *entry = table; current != NULL && entry->name != NULL; entry++)
        if (current == entry->original && strcmp(name, entry->name) == 0)
            return entry->hook;
    return current;
}

/* Changes the image's definitions, for later lookups, and then the references that are already
 * bound. Returns false if a page could not be written. */
static bool redirect(const struct link_map *image, struct redirect *table)
{
    bool all = true;
    for (struct redirect *entry = table; entry->name != NULL; entry++) {
        Elf64_Sym *symbol = function_symbol(image, entry->name);
        if (symbol == NULL)
            continue;
        entry->original = image_function(image, entry->name);
        if (entry->real != NULL)
            memcpy(entry->real, &entry->original, sizeof entry->original);
        all &= rebind_versions(image, symbol, entry->hook);
    }
    for (const struct link_map *map = image_of_program(); map != NULL; map = map->l_next)
        if (!image_is_self(map))
            all &= rebind_references(map, choose_hook, table);
    return all;
}

/* Sends lookups that skip the global scope, as under RTLD_DEEPBIND, to an exported hook too. */
static void redirect_to_exported(const struct link_map *image, const char *name)
{
    Elf64_Sym *symbol = function_symbol(image, name);
    if (symbol != NULL && image_next_defining(name) == image)
        rebind_definition(image, symbol, image_function(image_of_self(), name));
}

static void install_for_allocator(void)
{
    const struct link_map *image = allocator_image();
    real_find_allocator();
    if (!image_is_self(image_defining(image_of_program(), "malloc")))
        return;
    /* Only glibc's malloc is redirected: another allocator may look its own up, or use glibc's. */
    if (allocator_is_glibc()) {
#define TO_EXPORTED(name) redirect_to_exported(image, #name);
        MALLOC_HOOKS(TO_EXPORTED)
    } else if (!redirect(image, allocator_redirects)) {
        host_report_unseen("the allocator's new, delete and mallocx cannot be hooked here, so "
                           "figures may be wrong; run on glibc's allocator, or allow mprotect");
    }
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
    hook_guard_restore(mode);
}

void hooks_install_for_time(void)
{
    if (!time_queue_exists())
        return;
    bool all = redirect(image_of_glibc(), time_redirects);
    if (cpu_sampler_is_wanted())
        all &= redirect(image_of_glibc(), cpu_redirects);
    if (settings->options.events & EVENTS_LOCK)
        all &= redirect(image_of_glibc(), lock_redirects);
    if (!all)
        WARN_ONCE(WARNING_TIME, "glibc's functions cannot be hooked here, so time profiles may be "
                                "incomplete; allow mprotect");
}

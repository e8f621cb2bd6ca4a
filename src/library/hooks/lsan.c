/* LeakSanitizer's interface, by which a program declares the blocks that it loses on purpose. It
 * takes effect under the option `scan`. A program that has the sanitizer's own runtime behind us
 * gets that instead. */
#include "library/hooks/install.h"
#include "library/hooks/list.h"
#include "library/host/settings.h"
#include "library/libc/image.h"
#include "library/record/annotations.h"

/* The image of the sanitizer's runtime, or NULL. */
static const struct link_map *runtime(void)
{
    static const struct link_map *_Atomic known;
    if (LOAD(&known) == NULL) {
        const struct link_map *next = image_defining(image_of_self()->l_next, "__lsan_disable");
        STORE(&known, next != NULL ? next : image_of_self());
    }
    return image_is_self(LOAD(&known)) ? NULL : LOAD(&known);
}

/* Later on, another thread could unload an image during the search. */
__attribute__((constructor)) static void find_runtime(void)
{
    runtime();
}

#define ORIGINAL(name) ((__typeof__(name) *)image_function(runtime(), #name))

static bool plans_scan(void)
{
    hooks_start();
    return host_header() != NULL && settings->options.scan;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void __lsan_ignore_object(const void *address)
{
    __typeof__(__lsan_ignore_object) *original = ORIGINAL(__lsan_ignore_object);
    if (original != NULL)
        original(address);
    else if (plans_scan() && address != NULL && image_locate((uintptr_t)address).image == NULL)
        record_never_lost(address);
}

void __lsan_disable(void)
{
    void (*original)(void) = ORIGINAL(__lsan_disable);
    (original != NULL ? original : annotations_disable)();
}

void __lsan_enable(void)
{
    void (*original)(void) = ORIGINAL(__lsan_enable);
    (original != NULL ? original : annotations_enable)();
}

void __lsan_register_root_region(const void *start, size_t size)
{
    __typeof__(__lsan_register_root_region) *original = ORIGINAL(__lsan_register_root_region);
    if (original != NULL)
        original(start, size);
    else if (plans_scan())
        annotations_add_region(start, size);
}

void __lsan_unregister_root_region(const void *start, size_t size)
{
    __typeof__(__lsan_unregister_root_region) *original = ORIGINAL(__lsan_unregister_root_region);
    if (original != NULL)
        original(start, size);
    else if (plans_scan())
        annotations_remove_region(start, size);
}

/* These two find nothing, and leave the verdict to the scan at exit. */
void __lsan_do_leak_check(void)
{
    void (*original)(void) = ORIGINAL(__lsan_do_leak_check);
    if (original != NULL)
        original();
}

int __lsan_do_recoverable_leak_check(void)
{
    int (*original)(void) = ORIGINAL(__lsan_do_recoverable_leak_check);
    return original != NULL ? original() : 0;
}
// NOLINTEND(bugprone-reserved-identifier)

#include "library/time/engine.h"

#include "library/libc/rebind.h"
#include "library/libc/symbol_versions.h"
#include "library/record/host.h"
#include "library/record/warn.h"
#include "library/time/cpu_timers.h"

#include <string.h>
#include <sys/mman.h>

#define ADDRESS_OF(name) &name##_ENGINE,
static const struct engine *const ENGINES[] = {ENGINE_LIST(ADDRESS_OF)};

static bool hooked;

#define FOR_EACH_ENGINE(function)                                                                  \
    for (size_t i = 0; gate.queue_threads != NULL && i < COUNT_OF(ENGINES); i++)                   \
        if ((ENGINES[i]->events & host.options.events) && ENGINES[i]->function != NULL)            \
    ENGINES[i]->function()

static struct {
    ENGINE_POINTER(mlockall)
} real;

/* Our memory would count against the host's limit. */
static int hook_mlockall(int flags)
{
    int result = real.mlockall(flags);
    if (gate.queue_threads != NULL) {
        OS_CALL(munlock, host.ledger.region, host.ledger.region_size);
        clocks_unlock_memory();
    }
    return result;
}

void engines_hook(void)
{
    if (gate.queue_threads != NULL)
        engine_redirect(&(struct engine_hook)ENGINE_HOOK(mlockall), 1);
    FOR_EACH_ENGINE(hook);
    hooked = true;
}

void engines_start(void)
{
    STORE(&gate.engines_rest, false);
    if (hooked)
        FOR_EACH_ENGINE(start);
}

void engines_stop(void)
{
    STORE(&gate.engines_rest, true);
    if (hooked)
        FOR_EACH_ENGINE(stop);
}

void engines_adopt_thread(void)
{
    /* A command may have resumed what the program stopped. */
    if (UNLIKELY(LOAD(&gate.engines_rest)) && !LOAD(&gate.header->paused) &&
        LOAD(&gate.header->state) != HOST_EXITING)
        engines_start();
    if (hooked)
        FOR_EACH_ENGINE(adopt_thread);
}

struct redirection {
    const struct engine_hook *hooks;
    size_t count;
};

static void *real_of(const struct engine_hook *hook)
{
    void *function;
    memcpy(&function, hook->real, sizeof function);
    return function;
}

static void *choose(const char *name, void *current, void *argument)
{
    const struct redirection *redirection = argument;
    for (size_t i = 0; current != NULL && i < redirection->count; i++) {
        const struct engine_hook *hook = &redirection->hooks[i];
        if (current == real_of(hook) && strcmp(name, hook->name) == 0)
            return hook->hook;
    }
    return current;
}

void engine_redirect(const struct engine_hook *hooks, size_t count)
{
    const struct link_map *library = glibc_image();
    for (size_t i = 0; i < count; i++) {
        void *function = image_function(library, hooks[i].name);
        memcpy(hooks[i].real, &function, sizeof function);
    }
    bool all = true;
    for (size_t i = 0; i < count; i++)
        if (real_of(&hooks[i]) != NULL)
            all &= rebind_versions(library, image_symbol(library, hooks[i].name), hooks[i].hook);
    for (const struct link_map *map = image_of_program(); map != NULL; map = map->l_next)
        if (map != image_of_self())
            all &= rebind_references(map, choose, &(struct redirection){hooks, count});
    if (!all)
        WARN_ONCE(WARNING_TIME, "glibc's functions cannot be hooked here, so time profiles may be "
                                "incomplete; allow mprotect");
}

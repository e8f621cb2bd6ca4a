/* The hooks of -finstrument-functions. Each entry takes the stack as an allocation does, which is
 * cheap as little of it is new. With no stack of our own, exceptions, longjmp and coroutines need
 * no care. */
#include "library/libc/image.h"
#include "library/record/host.h"
#include "library/record/tally.h"

typedef void instrument_hook(void *function, void *call_site);

// NOLINTBEGIN(bugprone-reserved-identifier)
EXPORT instrument_hook __cyg_profile_func_enter, __cyg_profile_func_exit;

/* glibc's do nothing, but a tracer in a library may come first. */
static instrument_hook *next_hook(instrument_hook *_Atomic *known, const char *name)
{
    if (UNLIKELY(LOAD(known) == NULL))
        STORE(known, (instrument_hook *)host_next_function(name));
    return LOAD(known);
}

static NOINLINE void count_entry(void *function, struct registers caller)
{
    intptr_t distance = (intptr_t)((uintptr_t)function - (caller.pc - 1));
    tally_event(SITE_CALLS, distance == (int32_t)distance ? (int32_t)distance : 0, caller);
}

void __cyg_profile_func_enter(void *function, void *call_site)
{
    static instrument_hook *_Atomic next;
    if (local.tags.root_depth != 0 || host.options.roots[0] != '\0')
        count_entry(function, CPU_CALLER());
    next_hook(&next, __func__)(function, call_site);
}

void __cyg_profile_func_exit(void *function, void *call_site)
{
    static instrument_hook *_Atomic next;
    next_hook(&next, __func__)(function, call_site);
}
// NOLINTEND(bugprone-reserved-identifier)

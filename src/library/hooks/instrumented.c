/* The hooks of -finstrument-functions, which count calls. Each entry takes the stack as an
 * allocation does, which is cheap as little of it is new. As we keep no shadow stack, exceptions,
 * longjmp and coroutines need no care. glibc's own two functions do nothing, but the next
 * definition may be another tracer's. */
#include "library/api/tags.h"
#include "library/hooks/install.h"
#include "library/hooks/list.h"
#include "library/host/settings.h"
#include "library/record/site_lookup.h"

static NOINLINE void count_call(void *function, struct registers caller)
{
    intptr_t distance = (intptr_t)((uintptr_t)function - (caller.pc - 1));
    hooks_start();
    site_count_event(SITE_CALLS, distance == (int32_t)distance ? (int32_t)distance : 0, caller);
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void __cyg_profile_func_enter(void *function, void *call_site)
{
    if (settings->options.roots[0] != '\0' || tags_are_in_root())
        count_call(function, CPU_CALLER());
    REAL(__cyg_profile_func_enter)(function, call_site);
}

void __cyg_profile_func_exit(void *function, void *call_site)
{
    REAL(__cyg_profile_func_exit)(function, call_site);
}
// NOLINTEND(bugprone-reserved-identifier)

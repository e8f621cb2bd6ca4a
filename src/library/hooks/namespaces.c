/* The hook for dlmopen. A new namespace gets a C library of its own, with a malloc that no hook
 * reaches: its first constructor runs before anything could be redirected. */
#include "library/hooks/install.h"
#include "library/hooks/list.h"

#include <errno.h>

static NOINLINE void report_namespace(void)
{
    int saved = errno;
    hooks_start();
    uint32_t mode = hook_guard_mark_inside();
    if (mode != GUARD_INSIDE && host_header() != NULL)
        host_report_unseen("a library was opened with dlmopen, so its allocations are not seen; "
                           "open it with dlopen");
    hook_guard_restore(mode);
    errno = saved;
}

/* The loader takes the search path and $ORIGIN from the image that it returns to, so this must be a
 * tail call in any build. */
#ifdef __clang__
#define ENDS_IN_TAIL_CALL
#define TAIL_CALL __attribute__((musttail))
#else
#define ENDS_IN_TAIL_CALL __attribute__((optimize("O2", "optimize-sibling-calls")))
#define TAIL_CALL
#endif

ENDS_IN_TAIL_CALL void *dlmopen(Lmid_t namespace, const char *file, int flags)
{
    if (namespace != LM_ID_BASE)
        report_namespace();
    TAIL_CALL return REAL(dlmopen)(namespace, file, flags);
}

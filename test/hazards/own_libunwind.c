/* Links libunwind, and uses it between allocations. Its own backtraces must stay right. */
#include "hazard.h"
#include <libunwind.h>

static int count_frames(void)
{
    unw_context_t context;
    unw_cursor_t cursor;
    CHECK(unw_getcontext(&context) == 0 && unw_init_local(&cursor, &context) == 0);
    int count = 0;
    while (unw_step(&cursor) > 0)
        count++;
    return count;
}

NOIPA static int frames_below(int depth)
{
    churn(5);
    int count = depth == 0 ? count_frames() : frames_below(depth - 1);
    churn(5);
    return count;
}

int main(void)
{
    int base = frames_below(0);
    CHECK(base >= 3);
    for (int depth = 1; depth < 20; depth++)
        CHECK(frames_below(depth) == base + depth);
    hazard_marker();
    return hazard_ok();
}

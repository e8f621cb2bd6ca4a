/* The functions that move the program break. The memory below it is shared with the allocator, so
 * the ranges that the program takes are recorded, with no site, for a scan to tell them apart. */
#include "library/hooks/install.h"
#include "library/hooks/list.h"
#include "library/libc/allocator.h"
#include "library/record/regions.h"

static void note_move(uintptr_t from, uintptr_t to, struct registers caller)
{
    if (from == to || image_locate(caller.pc - 1).image == allocator_image())
        return;
    hooks_start();
    struct region region = from < to ? (struct region){from, to, REGION_RESERVED, 0, 0}
                                     : (struct region){to, from, REGION_NOBODY, 0, UINT64_MAX};
    uint32_t mode = hook_guard_mark_inside();
    if (host_header() != NULL && mode == GUARD_INSIDE)
        ledger_count_loss(host_ledger(), LOSS_REENTRY);
    else if (host_header() != NULL && !regions_assign(region))
        host_report_no_room(LOSS_BLOCK);
    hook_guard_restore(mode);
}

void *sbrk(intptr_t change)
{
    void *old = REAL(sbrk)(change);
    if ((intptr_t)old != -1)
        note_move((uintptr_t)old, (uintptr_t)old + (uintptr_t)change, CPU_CALLER());
    return old;
}

int brk(void *end)
{
    void *old = REAL(sbrk)(0);
    int result = REAL(brk)(end);
    /* glibc also reports success for an address that is too low, which moves nothing. */
    if (result == 0 && (intptr_t)old != -1)
        note_move((uintptr_t)old, (uintptr_t)REAL(sbrk)(0), CPU_CALLER());
    return result;
}

/* Writes allocations and frees into the ledger. For hooks; keeps errno.
 *
 * Record a free before the allocator does it, and an allocation after: otherwise another thread's
 * block at the same address could be lost. */
#pragma once

#include "library/record/address_filter.h"
#include "library/record/sampler.h"

/* The allocation that was due failed. */
void record_nothing(void);

/* Records an allocation that was due, in place of the cell from record_detach if that is not 0. */
void record_replacement(void *block, size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp,
                        uint32_t cell);

/* Returns `block`, which may be NULL. */
ALWAYS_INLINE void *record_allocation(void *block, size_t size, struct registers caller)
{
    if (LIKELY(block != NULL))
        record_replacement(block, size, caller.pc, caller.sp, caller.fp, 0);
    else
        record_nothing();
    return block;
}

ALWAYS_INLINE void *record_if_due(void *block, size_t size, struct registers caller)
{
    return block != NULL && sampler_is_due(size) ? record_allocation(block, size, caller) : block;
}

void record_free(void *block);

/* For a block that may move. Returns its cell, or 0, for record_move. */
uint32_t record_detach(void *block);
void record_reattach(uint32_t cell, void *block);
void record_release(uint32_t cell);

/* Records what a call like realloc did. NULL is a failure, unless the size is 0. */
ALWAYS_INLINE void record_move(uint32_t cell, void *block, void *moved, size_t size,
                               struct registers caller)
{
    if (sampler_is_due(size)) {
        if (LIKELY(moved != NULL)) {
            record_replacement(moved, size, caller.pc, caller.sp, caller.fp, cell);
            local.moving = NULL;
            return;
        }
        record_nothing();
    }
    if (moved == NULL && size != 0)
        record_reattach(cell, block);
    else
        record_release(cell);
    local.moving = NULL;
}

/* The site of the caller's stack, with nothing added to its counters; or 0. */
uint32_t record_site(struct registers caller);

/* Counts something that found no room, and warns. */
void record_loss(enum ledger_loss cause);

/* See struct modules. */
bool record_watch(uintptr_t block);

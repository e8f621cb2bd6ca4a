/* Tells which stack addresses are safe to read. Each thread has its own; for hooks.
 *
 * The thread's own stack is known from its top down to the deepest point seen so far. For any other
 * address, such as one on a coroutine's stack, the kernel is asked before it is read. */
#pragma once

#include "common/base/compiler.h"

struct bounds {
    uintptr_t low; /* from here to `top` is known to be the thread's own stack */
    uintptr_t top;
    uintptr_t floor;        /* its own stack cannot reach down to this */
    uintptr_t foreign_page; /* a page outside it that this walk has found readable, or 0 */
};

/* For the calling thread. */
void bounds_init(struct bounds *bounds);

/* The slow half of bounds_enter. */
bool bounds_extend(struct bounds *bounds, uintptr_t sp);

/* Starts a walk at `sp`, and tells whether that is on the thread's own stack. */
ALWAYS_INLINE bool bounds_enter(struct bounds *bounds, uintptr_t sp)
{
    return LIKELY(sp - bounds->low < bounds->top - bounds->low) || bounds_extend(bounds, sp);
}

/* Ends a walk. The foreign page may be unmapped before the next. */
static inline void bounds_leave(struct bounds *bounds)
{
    bounds->foreign_page = 0;
}

/* Returns false, without a fault, if the word cannot be read. */
bool bounds_read(struct bounds *bounds, uintptr_t address, uintptr_t *value);

/* Tells which stack addresses are safe to read. One for each thread; for hooks.
 *
 * The thread's own stack is known from its top down to the deepest point seen. Any other address,
 * such as a coroutine's stack, is put to the kernel before it is read. */
#pragma once

#include "common/base/compiler.h"
#include "library/libc/thread_stack.h"

#include <stdbool.h>
#include <stdint.h>

struct bounds {
    uintptr_t low; /* from here to `top` is the thread's own stack */
    uintptr_t top;
    uintptr_t floor;  /* nothing at or below this is */
    uintptr_t proven; /* a page elsewhere that is readable during this walk */
};

#define bounds_note_main_thread thread_stack_note_main
#define bounds_main_top thread_stack_main_top

/* For the calling thread. */
void bounds_init(struct bounds *bounds);

bool bounds_extend(struct bounds *bounds, uintptr_t sp);

/* Starts a walk at `sp`, and tells whether that is on the thread's own stack. */
ALWAYS_INLINE bool bounds_enter(struct bounds *bounds, uintptr_t sp)
{
    return LIKELY(sp - bounds->low < bounds->top - bounds->low) || bounds_extend(bounds, sp);
}

/* Forgets what was proven during the walk. */
static inline void bounds_leave(struct bounds *bounds)
{
    bounds->proven = 0;
}

bool bounds_read(struct bounds *bounds, uintptr_t address, uintptr_t *value);

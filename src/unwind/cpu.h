/* Picks the file for this CPU. Each defines what cpu_x86_64.h does. */
#pragma once

#include <stdint.h>

/* All that a walk by rules needs to know of one frame. */
struct registers {
    uintptr_t pc; /* a return address */
    uintptr_t sp;
    uintptr_t fp;
};

#if defined(__x86_64__)
#include "unwind/cpu_x86_64.h"
#else
#error "heapledger has no unwinder for this CPU"
#endif

/* Calls `function` on the stack that ends at `top`. */
void cpu_call_on_stack(void (*function)(void *), void *argument, void *top);

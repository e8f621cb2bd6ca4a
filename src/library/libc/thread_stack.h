/* Where glibc has put a thread's stack. Neither allocates nor locks, so hooks may call it. */
#pragma once

#include <stdint.h>

struct thread_stack {
    uintptr_t bottom; /* 0 if unknown, and for the main thread, whose stack grows on demand */
    uintptr_t top;    /* every frame lies below this */
};

/* Call once, before the rest, on the thread that the process started with. */
void thread_stack_note_main(void);

uintptr_t thread_stack_main_top(void);

/* The stack of the calling thread. */
struct thread_stack thread_stack_own(void);

/* Holds other threads at the start of a hook while one thread forks. Otherwise they would go on
 * changing the heap between the pin and the kernel's copy of the memory. The kernel holds them for
 * that copy anyway, at their first write.
 *
 * A thread that waits may have a lock that the fork needs, so it gives up after a short time. The
 * child can tell, as it inherits the count of those that did. Keeps errno. */
#pragma once

#include <stdint.h>

/* For the forking thread. Threads come to the gate only in hook_guard_admit, so a new generation
 * must follow the closing. Opening does nothing unless this thread has closed it. */
void fork_gate_close(void);
void fork_gate_open(void);

/* Returns once the calling thread may record. */
void fork_gate_pass(void);

/* How often a thread has passed while the gate was closed. */
uint32_t fork_gate_breaches(void);

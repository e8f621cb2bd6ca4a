/* Which process the library's state belongs to. For hooks and signal handlers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Makes the state the calling process's. Call it as a program or a forked child starts. */
void host_claim(void);

uint32_t host_pid(void);

/* 1 in a new program, and one more in each forked child. State that survives a fork notes this
 * number, to tell later whether it was the parent's. */
uint32_t host_incarnation(void);

/* False in a vfork child, which runs in its parent's memory. */
bool host_is_caller(void);

bool host_thread_has_ended(uint32_t id);

/* The start of a process's profile: at its first allocation, in our constructor, or after a fork,
 * whichever comes first. */
#pragma once

#include <stdint.h>

/* Starts this process unless it has started, and returns the generation. Never allocates. The
 * calling thread must be under PASS_RECORDING. */
uint32_t start_once(void);

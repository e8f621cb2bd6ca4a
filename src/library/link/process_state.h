/* Reads another process's state from /proc. Safe in signal handlers. */
#pragma once

#include <stdint.h>

/* The letter that ps shows; or 0 if there is no such process, or `name` is neither NULL nor its. */
char process_state(uint32_t pid, const char *name);

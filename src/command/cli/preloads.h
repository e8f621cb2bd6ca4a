/* Finds the libraries that `run` and `check` preload into a program. */
#pragma once

/* Sets LD_PRELOAD to our library, then `allocator` unless that is NULL, then what it held before.
 * Exits with a message if it cannot. */
void preloads_set(const char *allocator);

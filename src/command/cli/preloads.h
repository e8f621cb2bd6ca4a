/* What `run` preloads, and whether the loader will heed that. */
#pragma once

#include <stdbool.h>

/* Sets LD_PRELOAD: our library, then `allocator` if it is not NULL, then what was there. Returns
 * false after a complaint. */
bool preloads_set(const char *allocator);

/* Why the program, as execvp would find it, cannot be profiled; or NULL. */
const char *preloads_obstacle(const char *program);

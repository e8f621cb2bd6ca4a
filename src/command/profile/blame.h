/* Finds the line that each stack is blamed on: its innermost frame that is not an allocator
 * wrapper, or its leaf if all its frames are wrappers. */
#pragma once

#include "command/profile/profile.h"

struct blame_options {
    bool off;                      /* use none of the built-in wrappers */
    VECTOR(const char *) wrappers; /* globs, beside those built in */
};

/* The caller frees both. */
struct blame {
    bool *is_wrapper; /* by function id */
    uint32_t *lines;  /* by stack: one more than the line's index; 0 for the empty stack */
};

/* With NULL for `options`, only the built-in wrappers are skipped. */
struct blame blame_make(const struct profile *profile, const struct blame_options *options);

/* Only the `lines`, for a profile that is still growing. `roles` starts empty, and keeps what is
 * known of its functions from one call to the next. */
uint32_t *blame_lines(const struct profile *profile, const struct blame_options *options,
                      role_list *roles);

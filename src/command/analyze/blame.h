/* Finds the line that each stack is blamed on: its innermost frame that is not an allocator
 * wrapper, or its leaf if all are wrappers. Others reach it through query.h. */
#pragma once

#include "command/profile/profile.h"

struct blame_options {
    bool off;                      /* use none of the built-in wrappers */
    VECTOR(const char *) wrappers; /* globs, beside those built in */
};

struct blame {
    bool *is_wrapper; /* by function id */
    uint32_t *lines;  /* by stack: one more than the blamed line's index; 0 for the empty stack */
};

struct blame blame_make(const struct profile *profile, const struct blame_options *options);
void blame_free(struct blame *blame);

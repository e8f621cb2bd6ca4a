/* Looks through allocator wrappers to the caller's own code, and shortens names for display. */
#pragma once

#include "command/profile/profile.h"

struct blame_options {
    bool off;
    VECTOR(const char *) wrappers; /* globs, beside those built in */
};

struct blame {
    bool *is_wrapper; /* by function id */
    uint32_t *lines; /* by stack: one more than the index of its site's line; 0 for the empty one */
};

/* A stack that is all wrappers is blamed on its leaf. */
void blame_init(struct blame *blame, const struct profile *profile,
                const struct blame_options *options);
void blame_free(struct blame *blame);

/* Long template arguments become `<…>`. The caller frees the result. */
char *blame_short_name(const char *name);

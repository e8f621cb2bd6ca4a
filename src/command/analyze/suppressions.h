/* Suppressions in LeakSanitizer's format, for `check`. A pattern matches part of the name of any
 * function, file or module in a stack. `*` stands for any text, and `^` and `$` anchor it. */
#pragma once

#include "command/profile/profile.h"

struct suppression {
    char *pattern;
    bool is_used;
};

/* It starts zeroed. */
struct suppressions {
    VECTOR(struct suppression) list;
};

/* Adds those in a file. Returns NULL, or an error message that the caller frees. */
char *suppressions_read(struct suppressions *suppressions, const char *path);

/* Whether any matches the stack. All that do are marked as used. */
bool suppressions_match(struct suppressions *suppressions, const struct profile *profile,
                        uint32_t stack);

void suppressions_free(struct suppressions *suppressions);

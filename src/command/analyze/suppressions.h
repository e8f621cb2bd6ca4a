/* LeakSanitizer's suppressions. A pattern matches part of any function, file or module in a stack;
 * `*` is any text, and `^` and `$` are the start and the end. It starts zeroed. */
#pragma once

#include "command/profile/profile.h"

struct suppression {
    char *pattern;
    bool used;
};

struct suppressions {
    VECTOR(struct suppression) list;
};

/* Adds a file's. Returns NULL, or a message that the caller frees. */
char *suppressions_read(struct suppressions *suppressions, const char *path);

/* Whether any matches the stack. All that do are marked as used. */
bool suppressions_match(struct suppressions *suppressions, const struct profile *profile,
                        uint32_t stack);

void suppressions_free(struct suppressions *suppressions);

/* Prints the verdict of `validate` on one file, as a line of standard output. */
#pragma once

#include <stdbool.h>

/* `kind` is "ledger" or "profile". `damage` is NULL for a sound file. */
void validation_print(const char *path, const char *kind, const char *damage, bool is_json);

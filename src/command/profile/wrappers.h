/* Knows the common functions that only allocate for their caller, such as strdup, so that reports
 * can blame the caller. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool wrappers_include(const char *name, const char *file);

/* Whether any of the globs matches. */
bool wrappers_match(const char *const *globs, size_t count, const char *text);

/* The program's arguments and environment. These work before the C library's constructor has run,
 * and never allocate. */
#pragma once

#include <stddef.h>

char **environment_arguments(size_t *count);

/* The NAME=VALUE entries, which end with NULL. */
char **environment_entries(void);

/* The rest of the entry that starts with `prefix`, or NULL. */
const char *environment_value(const char *prefix);

/* Adds or replaces a variable, like putenv. `entry` is NAME=VALUE, and must last. */
void environment_put(char *entry);

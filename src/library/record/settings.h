/* Reads the host's name, command line, options and tree, once for each program. It works before
 * the C library's constructor, and never allocates. */
#pragma once

#include <stdbool.h>

/* Fills in those parts of `host`, and warns of what is wrong with them. */
void settings_read(void);

/* Whether the options ask for this process to be profiled. */
bool settings_select_host(void);

/* The rest of the environment's entry that starts with `prefix`, or NULL. */
const char *settings_variable(const char *prefix);

/* Errors, colour and progress on the terminal. Only one thread may print through it. */
#pragma once

#include "common/base/compiler.h"

#include <stdbool.h>
#include <stdio.h>

enum { STATUS_BAD_INPUT = 2 };

/* Prints a line on standard error, with control characters escaped. Returns STATUS_BAD_INPUT. */
int terminal_complain(const char *format, ...) PRINTF_LIKE(1);

/* The same for an allocated message, which it frees. Returns 0 if that is NULL. */
int terminal_fail(char *error);

/* Only a terminal gets colour, and not under NO_COLOR. */
bool terminal_has_colour(FILE *output);

/* Shows a line that is later erased on a terminal, once the command has run for a moment. */
void terminal_progress(const char *activity, size_t done, size_t total);
void terminal_end_progress(void);

/* For a command that owns the screen, or has threads. */
void terminal_forbid_progress(void);

/* Escapes control characters and invalid bytes. The caller frees the result. */
char *terminal_escape(const char *string);

/* The same, and quoted if a shell would need that. */
char *terminal_quote(const char *word);

/* Prints a line on standard output, escaped. */
void terminal_print_path(const char *path);

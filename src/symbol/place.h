/* Writes what is known of an address into a profile. */
#pragma once

#include "profile/profile.h"
#include "symbol/symbols.h"

#define PLACE_GUESSED "[guessed]"

struct line place_line(struct profile *profile, const struct symbol_line *line);

/* The line for a generated function. Node's names, such as `JS:*parse /app/a.js:10:3`, are taken
 * apart. */
struct line place_generated(struct profile *profile, const char *name);

/* A line that is only a name, such as `[truncated]`. */
struct line place_marker(struct profile *profile, const char *name);

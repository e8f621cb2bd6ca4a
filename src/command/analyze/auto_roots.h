/* `roots=auto`: finds the functions just below a program's long-running loops. */
#pragma once

#include "command/profile/profile.h"

/* Marks them in `is_handler`, by the text id of their names. Returns whether there are any. */
bool auto_roots_find(const struct profile *profile, bool *is_handler);

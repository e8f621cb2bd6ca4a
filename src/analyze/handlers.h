/* `roots=auto`: finds the functions just below a program's long-running loops. */
#pragma once

#include "profile/profile.h"

/* Marks them by the text of their names. Returns whether there are any. */
bool handlers_find(const struct profile *profile, bool *is_handler);

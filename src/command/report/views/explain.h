/* The account of a process's resident memory, with the sites behind it and advice. Both may add
 * texts to the profile. The JSON is described in doc/explain.md. */
#pragma once

#include "command/profile/profile.h"

#include <stdio.h>

/* A profile that has no account gets its title and the reason. */
void explain_text(FILE *output, struct profile *profile);

/* One object, safe inside a script element. Without an account it has "unmeasured", the reason, and
 * no "rows". */
void explain_json(FILE *output, struct profile *profile);

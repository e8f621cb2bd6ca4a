/* Writes the account of a process's resident memory, with the sites behind it and advice. For the
 * formats and cli/. Both functions may add texts to the profile. */
#pragma once

#include "command/profile/profile.h"
#include "command/util/json.h"

/* A profile that has no account gets its title and the reason. */
void explain_text(FILE *output, struct profile *profile);

/* Adds the members that doc/explain.md describes to the object that is open. Without an account
 * there is `unmeasured`, the reason, and no `rows`. */
void explain_json(struct json *json, struct profile *profile);

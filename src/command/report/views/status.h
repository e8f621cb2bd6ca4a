/* Writes a dumper's answer to CONTROL_STATUS, which describes a running host. For cli/. */
#pragma once

#include "command/profile/profile.h"
#include "command/util/json.h"

#include <sys/types.h>

void status_text(FILE *output, struct profile *status);

/* Adds members to the object that is open. `pid` is the host's id in the caller's namespace. */
void status_json(struct json *json, const struct profile *status, pid_t pid);

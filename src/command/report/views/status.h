/* Writes what a dumper has said of a running host: see CONTROL_STATUS. */
#pragma once

#include "command/profile/profile.h"

#include <stdio.h>
#include <sys/types.h>

void status_text(FILE *output, struct profile *status);

/* The members of an object, without its braces. `pid` is the id that the caller knows it by. */
void status_json(FILE *output, const struct profile *status, pid_t pid);

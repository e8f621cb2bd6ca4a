/* Starts a dumper that the host cannot notice: it is no child to wait for, raises no SIGCHLD, holds
 * none of the host's descriptors and is not profiled. Never allocates. */
#pragma once

#include "common/protocol/tree.h"

/* Returns false, after a warning, if it could not. The listener stays the caller's to close. */
bool spawn_dumper(const struct tree *tree, int listener);

/* Notes where the library and PATH lead, before the host can change its folder or environment. */
void spawn_find_command(void);

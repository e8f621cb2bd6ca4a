/* Turns files, folders and running processes into one profile. A fault is a whole message, which
 * the caller frees. */
#pragma once

#include "control/finder.h"
#include "source/parts.h"

/* Adds a part for each process. A number is a process id, unless a file or folder has that name. */
char *sources_gather(char *const *sources, size_t count, part_list *parts);

/* The same for hosts that have been found. Those that have ended since are left out, unless all
 * have. */
char *sources_fetch(const remote_list *remotes, part_list *parts);

/* Gathers and merges. Either way the profile must be freed. */
char *sources_read(char *const *sources, size_t count, struct profile *profile);

/* The same, but it complains, and then returns false. */
bool sources_load(char *const *sources, size_t count, struct profile *profile);

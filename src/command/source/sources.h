/* Turns files, folders and running processes into one profile. A function that returns a string
 * returns NULL, or an error message, which the caller frees. */
#pragma once

#include "command/control/finder.h"
#include "command/profile/parts.h"

struct sources {
    char *const *names; /* a number is a process id, unless a file or folder has that name */
    size_t count;
    unsigned events; /* those wanted of a folder or a process: see options_choose_event */
};

/* The time events whose profiles have this sample type. 0 for any other type, or for NULL. */
unsigned sources_event_of(const char *type);

/* Adds a part for each process. */
char *sources_gather(struct sources sources, part_list *parts);

/* The same for hosts that have been found. Those that have ended since are left out, unless all
 * have. */
char *sources_fetch(const remote_list *remotes, part_list *parts);

/* Gathers and merges. Either way the profile must be freed. */
char *sources_read(struct sources sources, struct profile *profile);

/* Tells a user who has named one process that those below it are not included. */
void sources_mention_descendants(struct sources sources);

/* As sources_read, for a command: it prints any error, and then returns false. */
bool sources_load(struct sources sources, struct profile *profile);

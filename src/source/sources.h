/* Turns files and folders into one profile: the latest of each process, merged. */
#pragma once

#include "profile/profile.h"

typedef VECTOR(char *) path_list;

/* Adds the profiles in a folder. Returns 0 or a negative error. */
int sources_list(const char *folder, path_list *paths);

/* Drops the files whose names show that a later one of their series is there too. */
void sources_keep_latest(path_list *paths);

void sources_free(path_list *paths);

/* Returns NULL, or the cause of failure, which the caller frees. Either way the profile must be
 * freed. */
char *sources_read(char *const *sources, size_t count, struct profile *profile);

/* The same, but it complains, and then returns false. */
bool sources_load(char *const *sources, size_t count, struct profile *profile);

/* Copies the comments that a reader must see, each once, with `prefix` before them. */
void sources_copy_notices(struct profile *into, const struct profile *from, const char *prefix);

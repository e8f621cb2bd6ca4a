/* The profiles in a folder, and what their names tell. */
#pragma once

#include "util/memory.h"

typedef VECTOR(char *) path_list;

/* Adds the profiles in a folder. Returns 0 or a negative error. */
int folder_list(const char *folder, path_list *paths);

/* Drops the files whose names show that a later one of their series is there too. */
void folder_keep_latest(path_list *paths);

/* NAME.PID for a file of ours, and otherwise its name. The caller frees it. */
char *folder_process_of(const char *path);

void folder_free(path_list *paths);

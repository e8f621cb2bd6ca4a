/* The profiles in a folder, and what their names tell. */
#pragma once

#include "command/util/memory.h"

typedef VECTOR(char *) path_list;

/* Adds the profiles in a folder. Returns 0 or a negative error. */
int folder_list(const char *folder, path_list *paths);

/* Drops the files whose names show that a later one of their series is there too. */
void folder_keep_latest(path_list *paths);

/* Of our files from index `first` on, keeps those of one event: see options_choose_event. Returns
 * the events that it has dropped. */
unsigned folder_keep_event(path_list *paths, size_t first, unsigned wanted);

/* NAME.PID for a file of ours, and otherwise its name. The caller frees it. */
char *folder_process_of(const char *path);

void folder_free(path_list *paths);

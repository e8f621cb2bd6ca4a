/* Lists the profiles in a folder, and picks among them by their names. Ours are named
 * EVENT.NAME.PID.NUMBER.pb.gz, and a series is the files that differ only in NUMBER. The heap files
 * of gperftools and jemalloc come in series too. */
#pragma once

#include "command/util/memory.h"

#include <stdbool.h>
#include <stdint.h>

typedef VECTOR(char *) path_list;

/* In a name of ours, NUMBER may be `final`. A merged file is EVENT.NAME.merged.pb.gz. */
enum name_kind { NAME_NUMBERED, NAME_FINAL, NAME_MERGED };

struct profile_name {
    enum name_kind kind;
    unsigned event; /* the position of its bit */
    uint64_t number;
};

/* False for a name that is not ours. */
bool folder_parse_name(const char *path, struct profile_name *parsed);

/* `process` is NAME.PID, or NAME for a merged file. The caller frees the path. */
char *folder_path_of(const char *folder, const char *process, struct profile_name name);

/* Adds the profiles in a folder. Returns 0 or a negative error. */
int folder_list(const char *folder, path_list *paths);

/* Drops the files whose names show that a later one of their series is there too. */
void folder_keep_latest(path_list *paths);

/* Among the paths from index `first` on, drops our files of all events but the one that
 * options_choose_event picks. Returns the events that it has dropped. */
unsigned folder_keep_event(path_list *paths, size_t first, unsigned wanted);

/* NAME.PID or NAME.merged for a file of ours, and otherwise its name. The caller frees it. */
char *folder_process_of(const char *path);

/* Whether the path names a numbered dump of ours, and there is no such file. */
bool folder_has_lost(const char *path);

void folder_free(path_list *paths);

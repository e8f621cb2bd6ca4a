/* Holds on to a module's file, so that it can be read after its path is deleted or replaced. It
 * reads nothing, so it cannot tell whether a file is the right one. For any thread. */
#pragma once

#include "command/symbol/elf_file.h"

enum { MAX_MODULE_FILES = 2 };

/* Zeroed memory holds none. Most descriptors are of the kind O_PATH. */
struct module_files {
    size_t count;
    int fds[MAX_MODULE_FILES];
    uint64_t size;   /* of the first; 0 if there is none */
    bool is_deleted; /* the path is known to name nothing */
};

/* From now on, it waits for no file system either. Call it before there are threads. */
void module_files_avoid_waiting(void);

/* Our own, unless we are root and the host `pid` is not. `last_known` stands in for a dead host. */
struct module_user module_user_of(pid_t pid, struct module_user last_known);

/* Takes what the host has mapped, and what the path names if that is another file. */
struct module_files module_files_find(struct module_source source);

/* Takes over the descriptor, which may be negative. */
void module_files_add(struct module_files *files, int fd);

void module_files_close(struct module_files *files);

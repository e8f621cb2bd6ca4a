/* Opening and writing files with care. Failures are negative error numbers. */
#pragma once

#include <stddef.h>

/* Opens a regular file to read. Anything else is refused unopened, as opening a device can act. */
int file_open_regular(const char *path);

/* Opens the same file again, with a description and locks of its own. */
int file_reopen(int fd, int flags);

int file_write_all(int fd, const void *bytes, size_t size);

/* A file that gets its name only once it is whole. */
struct draft {
    int fd;
    char *temporary; /* its hidden name, where the file system cannot do without one */
};

int draft_open(struct draft *draft, const char *folder);

/* Fails with -EEXIST rather than replace a file, and may then be tried again. */
int draft_publish(struct draft *draft, const char *path);

void draft_close(struct draft *draft);

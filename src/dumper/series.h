/* The files of one host. Each appears whole or not at all, and never replaces another. */
#pragma once

#include "profile/profile.h"

#include <sys/types.h>

enum { SERIES_LONGEST_NAME = 96 };

struct series {
    const char *folder;
    char name[SERIES_LONGEST_NAME + 1];
    pid_t pid;
    unsigned repeat; /* 2 for PID-2; 0 until the first file */
    unsigned count;  /* of numbered files */
};

void series_init(struct series *series, const char *folder, const char *name, pid_t pid);

/* Returns 0 or a negative error. Either way it gives the path, which the caller frees. */
int series_write(struct series *series, const struct profile *profile, bool final, char **path);

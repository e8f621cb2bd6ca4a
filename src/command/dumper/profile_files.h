/* The files of one host. Each appears whole or not at all, and never replaces another. */
#pragma once

#include "command/dumper/thinning.h"
#include "command/snapshot/profile_set.h"
#include "common/ledger/reader.h"

#include <sys/types.h>

enum { SERIES_LONGEST_NAME = 96 };

struct series {
    const char *folder;
    char name[SERIES_LONGEST_NAME + 1];
    pid_t pid;
    unsigned repeat; /* 2 for PID-2; 0 until the first file */
    unsigned count;  /* of numbered files */
    bool has_file;   /* the ledger is one, and may go once the final profile is on disk */
    struct thinning thinning;
    char *latest; /* the path of its first event, or NULL */
};

void profile_files_init(struct series *series, const char *folder, const struct reader *reader,
                        pid_t pid);
void profile_files_free(struct series *series);

enum series_kind { SERIES_ROUTINE, SERIES_ALARM, SERIES_REQUESTED, SERIES_FINAL };

/* Writes a file for each event, all with one number. Returns NULL, or a message that the caller
 * frees. */
char *profile_files_write(struct series *series, const struct profile_set *set,
                          enum series_kind kind);

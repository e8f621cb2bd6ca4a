/* Opens the ledger file of a dead host, whatever its version, and leaves the file unchanged. */
#pragma once

#include "common/ledger/reader.h"

struct dead_ledger {
    struct reader reader;
    int converted; /* the ledger in memory that stands for a file of an earlier version, or -1 */
    char *damage;  /* the first that was found, or NULL */
};

/* Checks all that a profile depends on. Returns NULL, or why the file cannot be read at all. It
 * must be closed either way. The descriptor stays the caller's. */
const char *dead_ledger_open(struct dead_ledger *ledger, int fd);
void dead_ledger_close(struct dead_ledger *ledger);

/* For `validate`: checks the links between cells too. Returns NULL, or a description of the first
 * damage, which the caller frees. */
char *dead_ledger_validate(int fd);

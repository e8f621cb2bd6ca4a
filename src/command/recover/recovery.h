/* Turns the ledger file of a dead host into its final profile, for `heapledger recover`. */
#pragma once

#include <stdbool.h>

struct recovery {
    char *profile; /* its path, or NULL if none was written */
    char *message; /* for the user, or NULL */
    bool failed;
};

/* The ledger is deleted once the profile is on disk in `folder`, or renamed if it is damaged. The
 * caller frees both texts. */
struct recovery recovery_run(const char *path, const char *folder);

/* Silently recovers what left_ledgers_visit finds in a profile folder. */
void recovery_of_left_ledgers(const char *folder);

/* Turns the ledger file of a dead host into its final profile. */
#pragma once

#include <stdbool.h>

#define RECOVERY_DAMAGED_EXTENSION ".damaged"

struct recovery {
    char *profile; /* its path, or NULL */
    char *remark;  /* for the user, or NULL */
    bool failed;
};

/* The ledger is deleted once the profile is on disk, or renamed if it is damaged. The caller frees
 * both texts. */
struct recovery recovery_run(const char *path, const char *folder);

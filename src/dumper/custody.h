/* Whoever will turn a ledger file into its final profile has custody of it: the dumper, or else
 * `recover`. It is a lock beside the host's, and ends when the descriptor is closed. */
#pragma once

#include <stdbool.h>

/* The descriptor must be open for writing. False if another has it. */
bool custody_take(int ledger);

bool custody_host_lives(int ledger);

/* Whether the file lies directly in `folder`, which may be NULL. */
bool custody_is_in(int ledger, const char *folder);

/* Deletes the file. Returns 0 or a negative error. */
int custody_remove(int ledger);

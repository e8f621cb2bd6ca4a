/* Whoever will turn a ledger file into its final profile has custody of it: the dumper, or else
 * `recover`. It is a lock beside the host's, and ends when the descriptor is closed.
 *
 * Others may be able to write to the folder, so a ledger is known by its name there, and no link is
 * followed. */
#pragma once

#include <stdbool.h>

/* The descriptor must be open for writing. False if another has it. */
bool ledger_file_lock(int ledger);

bool ledger_file_host_lives(int ledger);

/* The file's path if it lies directly in `folder`, which may be NULL; or else NULL. The caller
 * frees it. */
char *ledger_file_path_in(int ledger, const char *folder);

/* Deletes the path if that is still the file. Returns 0 or a negative error. */
int ledger_file_remove(int ledger, const char *path);

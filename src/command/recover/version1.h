/* Converts a ledger file of version 1, so that no other code needs to know that format. The file is
 * untrusted, and its host must be dead. */
#pragma once

#include <stdbool.h>

bool version1_matches(int fd);

/* Returns the descriptor of a ledger in memory that gives the same profile, or a negative error.
 * `*damage` gets NULL, or the first damage that the new ledger hides; the caller frees it. */
int version1_convert(int fd, char **damage);

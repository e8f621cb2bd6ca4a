/* The dumper's side of a handover. Anyone can connect, so nothing is taken on trust. */
#pragma once

#include "ledger/reader.h"

#include <sys/types.h>

/* Opens the ledger that a member of the tree sends, on a descriptor that does not share the host's
 * lock. The caller closes that. Closes the socket. */
bool intake_ledger(int socket, uint64_t secret, struct reader *reader, pid_t *pid);

/* Takes the ledger only to tell its host that nobody will serve it. */
void intake_refuse(int socket, uint64_t secret);

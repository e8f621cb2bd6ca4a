/* Handles the one message of a new connection to the dumper: a host's ledger, or a command's
 * request. Anyone can connect, so all of it is checked. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/ledger/reader.h"

#include <sys/types.h>

/* Answers a request, or opens a ledger. For a ledger it sets `reader` and `pid`, and returns true.
 * The reader's descriptor, which the caller closes, does not share the host's flock.
 *
 * `has_thread` is false if no thread could be started for the connection. A request is then
 * dropped, and a host is told that nobody will serve it. */
bool connection_handle(int socket, const struct tree_config *config, bool has_thread,
                       struct reader *reader, pid_t *pid);

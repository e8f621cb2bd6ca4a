/* How a host gives its ledger to the dumper: one message on the tree's abstract Unix socket, with
 * the ledger's descriptor attached. There is no reply, so a host never waits for the dumper. */
#pragma once

#include <stdint.h>

/* A new dumper inherits the listening socket as this descriptor. */
enum { HANDOVER_LISTENER_FD = 3 };

/* A new dumper is run as `heapledger dumper FOLDER`. The first variable holds the secret in
 * hexadecimal. The second is set if the user has been warned that the folder cannot be written. The
 * rest are the options of those names, with absolute paths. The dumper takes none of them from a
 * ledger, whose host may have fewer rights than it has. */
#define HANDOVER_SECRET_VARIABLE "HEAPLEDGER_SECRET"
#define HANDOVER_WARNED_VARIABLE "HEAPLEDGER_TOLD"
#define HANDOVER_CGROUP_VARIABLE "HEAPLEDGER_CGROUP"
#define HANDOVER_LEDGERS_VARIABLE "HEAPLEDGER_LEDGER_DIR"
#define HANDOVER_LISTEN_VARIABLE "HEAPLEDGER_LISTEN"
#define HANDOVER_TOKEN_VARIABLE "HEAPLEDGER_TOKEN_FILE"

struct handover {
    uint64_t secret; /* anyone can see the socket's name, but only the tree knows this */
};

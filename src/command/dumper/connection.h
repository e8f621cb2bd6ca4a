/* Reads the first message of a new connection to the dumper: a host's ledger, or a command's
 * request. Anyone can connect, so all of it is checked. For the connection's thread. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/ledger/reader.h"
#include "common/protocol/control.h"

#include <sys/types.h>

enum connection_kind { CONNECTION_INVALID, CONNECTION_HANDOVER, CONNECTION_REQUEST };

/* A request fills the first field, and a handover the other two. */
struct connection_message {
    struct control_request request;
    struct reader reader; /* its file is opened anew, so that it does not share the host's flock */
    pid_t pid;
};

enum connection_kind connection_receive(int socket, const struct tree_config *config,
                                        struct connection_message *message);
void connection_close_ledger(struct connection_message *message);

/* Receives a ledger only to tell its host that nobody will serve it. */
void connection_refuse(int socket, const struct tree_config *config);

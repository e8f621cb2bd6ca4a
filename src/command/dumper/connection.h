/* The dumper's side of a new connection. Anyone can connect, so nothing is taken on trust. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/ledger/reader.h"
#include "common/protocol/control.h"

#include <sys/types.h>

enum arrival_kind { ARRIVAL_NOTHING, ARRIVAL_LEDGER, ARRIVAL_REQUEST };

struct arrival {
    struct control_request request;
    struct reader reader; /* on a descriptor that does not share the host's lock */
    pid_t pid;
};

enum arrival_kind connection_receive(int socket, const struct tree_config *config,
                                     struct arrival *arrival);
void connection_close_ledger(struct arrival *arrival);

/* Takes a ledger only to tell its host that nobody will serve it. */
void connection_refuse(int socket, const struct tree_config *config);

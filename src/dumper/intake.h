/* The dumper's side of a new connection. Anyone can connect, so nothing is taken on trust. */
#pragma once

#include "dumper/service.h"
#include "ledger/control.h"
#include "ledger/reader.h"

#include <sys/types.h>

enum arrival_kind { ARRIVAL_NOTHING, ARRIVAL_LEDGER, ARRIVAL_REQUEST };

struct arrival {
    struct control_request request;
    struct reader reader; /* on a descriptor that does not share the host's lock */
    pid_t pid;
};

enum arrival_kind intake_receive(int socket, const struct service *service,
                                 struct arrival *arrival);
void intake_close_ledger(struct arrival *arrival);

/* Takes a ledger only to tell its host that nobody will serve it. */
void intake_refuse(int socket, const struct service *service);

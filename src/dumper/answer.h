/* Answers one command. The serving thread only takes the snapshot, and the rest is done here, so
 * that a request holds up the host's dumps as little as it can. */
#pragma once

#include "dumper/service.h"
#include "ledger/control.h"

void answer_request(int socket, const struct service *service, struct control_request request);

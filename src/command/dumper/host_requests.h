/* Carries out a command's request to one host. For the host thread. */
#pragma once

#include "command/dumper/host_session.h"

/* It finishes the request, which then belongs to the thread that submitted it again. */
void host_requests_run(struct host_session *host, struct host_request *request);

/* Does what a command has asked of one host, on its serving thread. */
#pragma once

#include "command/dumper/host_session.h"

void host_requests_run(struct host_session *host, struct job *job);

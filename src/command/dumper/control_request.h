/* Checks and answers one command's request, on the thread of its connection. The host thread only
 * makes the profile; encoding and sending are done here, so that they delay none of its dumps. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/protocol/control.h"

void control_request_answer(int socket, const struct tree_config *config,
                            struct control_request request);

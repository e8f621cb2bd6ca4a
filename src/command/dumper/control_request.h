/* Answers one command. The serving thread only takes the snapshot, and the rest is done here, so
 * that a request holds up the host's dumps as little as it can. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/protocol/control.h"

void control_request_answer(int socket, const struct tree_config *config,
                            struct control_request request);

/* The `listen` option. HTTP is served by a process of its own, which asks for profiles as any
 * command does, so that no request can take the dumper's memory, time or life. It runs while there
 * are hosts. */
#pragma once

#include "command/dumper/tree_config.h"

/* It is run as `heapledger listener`, with the tree's secret as the dumper got it, and these open.
 * It ends with the link, and writes to that why it could not serve. */
enum { HTTP_CHILD_LISTENER_FD = 3, HTTP_CHILD_LINK_FD };
#define HTTP_CHILD_SOCKET_VARIABLE "HEAPLEDGER_SOCKET"

/* For each serving thread. The first returns once the port is open or the warning is given; the
 * last once it is free for a restarted service. */
void http_child_attach(const struct tree_config *config);
void http_child_detach(const struct tree_config *config, bool has_successor);

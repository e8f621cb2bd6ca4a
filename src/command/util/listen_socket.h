/* Opens the socket that HTTP is served on. */
#pragma once

#include "common/base/listen_address.h"

/* Returns a listening socket that does not block, or a negative error. */
int listen_socket_open(const union listen_address *address);

/* The socket that HTTP is served on. */
#pragma once

#include "base/address.h"

/* Returns a listening socket that does not block, or a negative error. */
int listener_open(const union address *address);

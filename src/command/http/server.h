/* The HTTP server. One thread handles all connections and never blocks; the caller's thread loads
 * profiles and writes the replies. It prints nothing and needs no signal.
 *
 * Both functions return the cause of failure, which the caller frees. */
#pragma once

#include "command/source/feed.h"

/* Optional: finds out whether there is a libmicrohttpd and a profile to serve. NULL if so. */
char *http_check(const struct feed *feed);

/* Serves on a listening socket until the process ends. Every request must carry `token`, which is
 * from token_read, unless that is NULL. */
char *http_serve(int listener, const struct feed *feed, const char *token);

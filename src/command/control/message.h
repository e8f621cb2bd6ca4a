/* One message on a Unix socket, with at most one descriptor. Failures are negative errors. */
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

/* `fd` may be -1. Never blocks. */
int message_send(int socket, const void *bytes, size_t size, int fd);

/* Returns the whole message's size, which may exceed `room`. `*fd` is -1 if none came. */
ssize_t message_receive(int socket, void *bytes, size_t room, int *fd);

void message_set_patience(int socket, long seconds);

/* The other end's ids; that of its user is -1 if unknown. */
struct ucred message_peer(int socket);

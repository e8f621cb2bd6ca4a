/* Sends and receives one message on a Unix socket, with at most one descriptor attached. For both
 * the dumper and the commands. A failure is a negative error number. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* `fd` may be -1. Never blocks. */
int message_send(int socket, const void *bytes, size_t size, int fd);

/* Returns the whole message's size, which may exceed `room`. `*fd` is -1 if none came. */
ssize_t message_receive(int socket, void *bytes, size_t room, int *fd);

void message_set_timeout(int socket, long seconds);

/* The credentials of the other end. Its user is -1 if they cannot be read. */
struct ucred message_peer(int socket);

/* Whether the other end runs as root, as our own user, or as the owner of the process `host`. */
bool message_peer_is_trusted(int socket, pid_t host);

/* Whether it is surely root or that owner. For one who has not shown that it knows the host's key.
 */
bool message_peer_is_owner(int socket, pid_t host);

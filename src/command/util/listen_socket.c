#include "command/util/listen_socket.h"

#include <errno.h>
#include <unistd.h>

int listen_socket_open(const union listen_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    /* A restarted service must not wait for its old connections to time out. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    socklen_t size = address->any.sa_family == AF_INET ? sizeof address->four : sizeof address->six;
    if (bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int error = -errno;
    close(fd);
    return error;
}

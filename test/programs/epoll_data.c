/* Gives epoll the only pointers to two blocks, of 100 and 20 bytes, and removes the second entry.
 */
#include "program.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

SITE static int watch(int epoll, size_t size)
{
    int fd = eventfd(0, 0);
    struct epoll_event event = {EPOLLIN, {.ptr = malloc(size)}};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        abort();
    return fd;
}

int main(void)
{
    int epoll = epoll_create1(0);
    watch(epoll, 100);
    return epoll_ctl(epoll, EPOLL_CTL_DEL, watch(epoll, 20), NULL);
}

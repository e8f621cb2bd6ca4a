/* Preloaded into a server, loses 48 bytes at one in a hundred of its reads. */
#include "program.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

SITE static void planted_leak(void)
{
    keep(malloc(48));
}

ssize_t read(int fd, void *buffer, size_t size)
{
    static unsigned calls;
    if (++calls % 100 == 0)
        planted_leak();
    return syscall(SYS_read, fd, buffer, size);
}

/* A preload that wraps mmap as tools do: it looks the next one up, and allocates. */
#include "program.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    free(keep(malloc(10)));
    __typeof__(mmap) *next = dlsym(RTLD_NEXT, "mmap");
    if ((flags & MAP_SHARED) && write(STDERR_FILENO, "shared\n", 7) < 0)
        abort();
    return next(address, size, protection, flags, fd, offset);
}

/* Preloaded into a program with one thread, writes its trace to the file that $TRACE names. */
#include "libc_malloc.h"
#include "trace.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static struct event events[1 << 16];
static size_t event_count;

__attribute__((destructor)) static void flush(void)
{
    static int fd = -1;
    const char *path = getenv("TRACE");
    if (fd < 0 && path != NULL)
        fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (write(fd, events, event_count * sizeof *events) < 0)
        abort();
    event_count = 0;
}

static void *note(void *block, uint64_t size)
{
    if (block != NULL)
        events[event_count++] = (struct event){(uintptr_t)block, size};
    if (event_count == sizeof events / sizeof *events)
        flush();
    return block;
}

void *malloc(size_t size)
{
    return note(__libc_malloc(size), size);
}

void *calloc(size_t count, size_t size)
{
    return note(__libc_calloc(count, size), count * size);
}

void *realloc(void *block, size_t size)
{
    return note(__libc_realloc(note(block, TRACE_FREE), size), size);
}

void free(void *block)
{
    __libc_free(note(block, TRACE_FREE));
}

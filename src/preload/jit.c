#include "preload/jit.h"

void jit_add(const void *start, size_t size, const char *name)
{
    (void)start, (void)size, (void)name;
}

void jit_move(const void *from, const void *to)
{
    (void)from, (void)to;
}

void jit_remove(const void *start)
{
    (void)start;
}

/* Loses 152 bytes at the start of a gigabyte, and keeps 304 at another in a thread-local. */
#include "program.h"

#include <stdlib.h>

static _Thread_local void *volatile kept;

SITE static void *allocate(size_t size)
{
    return keep(aligned_alloc((size_t)1 << 30, size));
}

int main(void)
{
    kept = allocate(304);
    return kept == NULL || allocate(152) == NULL;
}

/* Loses 152 bytes at the start of a gigabyte, and keeps 304 at another in a thread-local. With an
 * argument, a second thread does that, and ends the process. */
#include "program.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

static void *volatile blocks[3];
static _Thread_local void *volatile kept;

SITE static void allocate(void *volatile *place, size_t size)
{
    if ((*place = aligned_alloc((size_t)1 << 30, size)) == NULL)
        abort();
}

/* The first block may start the gigabyte of the whole heap, which any thread may have in a
 * register. And a multiple of 4 GiB looks like a zero that is followed by a small number. */
SITE static void lose_one(void)
{
    blocks[(uint32_t)(uintptr_t)blocks[1] != 0 ? 1 : 2] = NULL;
}

static void *lose_and_exit(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < 3; i++)
        allocate(&blocks[i], 152);
    lose_one();
    allocate(&kept, 304);
    exit(0);
}

int main(int count, char **arguments)
{
    pthread_t thread;
    if (count > 1 && pthread_create(&thread, NULL, lose_and_exit, arguments) == 0)
        pthread_join(thread, NULL);
    lose_and_exit(NULL);
}

/* Loses 152 bytes at the start of a gigabyte, and keeps 304 at another in a thread-local. With an
 * argument, a second thread does that, and ends the process. */
#include "program.h"

#include <pthread.h>
#include <stdlib.h>

static void *volatile first;
static _Thread_local void *volatile kept;

SITE static void allocate(size_t size)
{
    kept = aligned_alloc((size_t)1 << 30, size);
    if (kept == NULL)
        abort();
}

static void *lose_and_exit(void *unused)
{
    (void)unused;
    /* The first may start the gigabyte of the whole heap, which any thread may have in a register.
     */
    allocate(1);
    first = kept;
    allocate(152);
    allocate(304);
    exit(0);
}

int main(int count, char **arguments)
{
    pthread_t thread;
    if (count > 1 && pthread_create(&thread, NULL, lose_and_exit, arguments) == 0)
        pthread_join(thread, NULL);
    lose_and_exit(NULL);
}

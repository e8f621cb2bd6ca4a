/* Loses 152 bytes at the start of a gigabyte, and keeps 304 at another in a thread-local. So does a
 * second thread, which is still there at the exit. */
#include "program.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static _Thread_local void *volatile kept;
static sem_t ready;

SITE static void allocate(size_t size)
{
    kept = aligned_alloc((size_t)1 << 30, size);
    if (kept == NULL)
        abort();
}

SITE static void wipe_stack(void)
{
    char bytes[1 << 16] = {0};
    keep(bytes);
}

static void *lose_and_keep(void *stays)
{
    allocate(152);
    allocate(304);
    wipe_stack();
    if (stays != NULL && sem_post(&ready) == 0)
        for (;;)
            pause();
    return NULL;
}

int main(void)
{
    pthread_t thread;
    sem_init(&ready, 0, 0);
    pthread_create(&thread, NULL, lose_and_keep, &ready);
    sem_wait(&ready);
    lose_and_keep(NULL);
    return 0;
}

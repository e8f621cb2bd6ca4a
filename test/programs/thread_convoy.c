/* thread_convoy [THREADS [CALLS]]: threads fill and swap the slots of one table, as a threaded
 * server's cache does. */
#include "program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 1 << 20, STACK_SIZE = 256 * 1024 };

static void *_Atomic slots[SLOTS];
static long calls_each;
static pthread_barrier_t gate;

SITE static void *work(void *seed)
{
    uint64_t random = (uintptr_t)seed * 2654435761U + 1;
    pthread_barrier_wait(&gate);
    for (long i = 0; i < calls_each; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        free(atomic_exchange(&slots[(random >> 33) % SLOTS], malloc(16 + (random >> 58))));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long threads = argc > 1 ? strtol(argv[1], NULL, 10) : 256;
    calls_each = (argc > 2 ? strtol(argv[2], NULL, 10) : 8000000) / threads;
    pthread_t *all = calloc((size_t)threads, sizeof *all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_barrier_init(&gate, NULL, (unsigned)threads);
    for (long i = 0; i < threads; i++)
        if (pthread_create(&all[i], &attributes, work, (void *)i) != 0)
            abort();
    for (long i = 0; i < threads; i++)
        pthread_join(all[i], NULL);
    free(all);
    puts("ok");
    return 0;
}

/* shrink [BLOCKS [THREADS]]: a batch job that holds ten million blocks at once, and then none. It
 * prints "ready PID", and allocates now and then until its input ends. */
#include "program.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 64 };

static long blocks_each;
static pthread_barrier_t all_live;

SITE static void *run_batch(void *unused)
{
    void **list = NULL;
    for (long i = 0; i < blocks_each; i++) {
        void **block = malloc(16);
        *block = list;
        list = block;
    }
    pthread_barrier_wait(&all_live);
    for (void **next; list != NULL; list = next) {
        next = *list;
        free(list);
    }
    return unused;
}

int main(int argc, char **argv)
{
    long threads = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    if (threads < 1 || threads > MAX_THREADS)
        return 2;
    blocks_each = (argc > 1 ? strtol(argv[1], NULL, 10) : 10000000) / threads;
    pthread_t others[MAX_THREADS];
    pthread_barrier_init(&all_live, NULL, (unsigned)threads);
    /* malloc_trim leaves the tops of other arenas alone. */
    mallopt(M_ARENA_MAX, 1);
    for (long i = 1; i < threads; i++)
        pthread_create(&others[i], NULL, run_batch, NULL);
    run_batch(NULL);
    for (long i = 1; i < threads; i++)
        pthread_join(others[i], NULL);
    malloc_trim(0);
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 10) <= 0)
        free(keep(malloc(16)));
    return 0;
}

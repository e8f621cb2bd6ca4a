/* Two threads keep moving 2,000 live blocks each, until the input ends. */
#include "program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, BLOCKS = 2000 };

static pthread_barrier_t filled;
static _Atomic int stop;

SITE static void *move_blocks(void *unused)
{
    void *blocks[BLOCKS] = {0};
    for (size_t turn = 0; !stop; turn++) {
        blocks[turn % BLOCKS] = keep(realloc(blocks[turn % BLOCKS], 16 + turn * 37 % 1001));
        if (turn == BLOCKS)
            pthread_barrier_wait(&filled);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&filled, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, move_blocks, NULL);
    pthread_barrier_wait(&filled);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    stop = 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

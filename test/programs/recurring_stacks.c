/* recurring_stacks THREADS: allocates, moves and frees at random under 32 stacks and two tags, and
 * passes the blocks between its threads. It prints what it has counted for each of those. */
#include "stack_paths.h"

#include <heapledger.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEPTH = 5, PATHS = 1 << DEPTH, SITES = 2 * PATHS, SLOTS = 2000, STEPS = 400000 };
enum { OBJECTS, SPACE, LIVE_OBJECTS, LIVE_SPACE, TEMPORARIES, FIGURES };

struct block {
    size_t size;
    size_t site;
    uint64_t serial;
};

struct worker {
    uint64_t random;
    uint64_t serial; /* of its latest block */
    size_t site;
    struct block *block;
};

static struct block *_Atomic slots[SLOTS];
static _Atomic long figures[SITES][FIGURES];

static size_t draw(struct worker *worker, size_t count)
{
    worker->random = worker->random * 6364136223846793005U + 1442695040888963407U;
    return (worker->random >> 33) % count;
}

static void count_end(const struct worker *worker, const struct block *block)
{
    if (block == NULL)
        return;
    figures[block->site][LIVE_OBJECTS]--;
    figures[block->site][LIVE_SPACE] -= (long)block->size;
    figures[block->site][TEMPORARIES] += block->serial == worker->serial;
}

static SITE void allocate(void *argument)
{
    struct worker *worker = argument;
    size_t size = sizeof(struct block) + draw(worker, draw(worker, 100) == 0 ? 20000 : 100);
    size_t way = draw(worker, 3);
    count_end(worker, worker->block);
    worker->block = worker->block != NULL || way == 0 ? realloc(worker->block, size)
                    : way == 1                        ? malloc(size)
                                                      : calloc(1, size);
    *worker->block = (struct block){size, worker->site, ++worker->serial};
    figures[worker->site][OBJECTS]++;
    figures[worker->site][SPACE] += (long)size;
    figures[worker->site][LIVE_OBJECTS]++;
    figures[worker->site][LIVE_SPACE] += (long)size;
}

static void *work(void *number)
{
    struct worker worker = {.random = (uintptr_t)number, .serial = (uintptr_t)number << 32};
    for (size_t step = 0; step < STEPS; step++) {
        size_t tag = step / 1000 % 2;
        if (step % 1000 == 0) {
            if (step != 0)
                heapledger_tag_pop();
            heapledger_tag_push("half", tag ? "1" : "0");
        }
        /* Phases that mostly free take turns with those that mostly allocate. */
        if (draw(&worker, 10) < (step / 20000 % 2 ? 8U : 2U)) {
            count_end(&worker, worker.block);
            free(worker.block);
            worker.block = NULL;
        } else {
            worker.site = tag * PATHS + draw(&worker, PATHS);
            descend(worker.site, DEPTH, allocate, &worker);
        }
        if (draw(&worker, 3) != 0)
            worker.block = atomic_exchange(&slots[draw(&worker, SLOTS)], worker.block);
    }
    return worker.block;
}

int main(int count, char **arguments)
{
    pthread_t threads[8];
    uintptr_t others = strtoul(arguments[count - 1], NULL, 10) - 1;
    for (uintptr_t i = 0; i < others; i++)
        pthread_create(&threads[i], NULL, work, (void *)(i + 2));
    work((void *)1);
    for (uintptr_t i = 0; i < others; i++)
        pthread_join(threads[i], NULL);
    for (size_t site = 0; site < SITES; site++)
        for (size_t i = 0; i < FIGURES; i++)
            printf("%ld%c", figures[site][i], i + 1 < FIGURES ? ' ' : '\n');
    return 0;
}

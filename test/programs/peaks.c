/* A heap whose peak passes long before any dump, built by as many threads as its argument says. */
#include "program.h"

#include <pthread.h>
#include <stdlib.h>

enum { BLOCKS = 40000, MOST_THREADS = 8 };

static void *blocks[BLOCKS];
static size_t thread_count;

SITE static void before_peak(void)
{
    free(keep(malloc(9000000)));
}

SITE static void through_peak(void)
{
    keep(malloc(2000000));
}

SITE static void *at_peak(void *first)
{
    for (size_t i = (size_t)first; i < BLOCKS; i += thread_count)
        blocks[i] = keep(malloc(250));
    return NULL;
}

SITE static void after_peak(void)
{
    keep(malloc(3000000));
}

SITE static void temporary(void)
{
    for (int i = 0; i < 30000; i++)
        free(keep(malloc(200)));
}

SITE static void inside(void)
{
    free(keep(calloc(1, 1)));
}

SITE static void overlapping(void)
{
    for (int i = 0; i < 30000; i++) {
        void *outer = keep(malloc(200));
        inside();
        free(outer);
    }
}

SITE static void regrown(void)
{
    for (int i = 0; i < 30000; i++)
        free(keep(realloc(keep(malloc(200)), 200)));
}

int main(int argc, char **argv)
{
    before_peak();
    through_peak();
    pthread_t threads[MOST_THREADS] = {0};
    thread_count = strtoul(argv[argc - 1], NULL, 10);
    for (size_t i = 1; i < thread_count; i++)
        pthread_create(&threads[i], NULL, at_peak, (void *)i);
    at_peak(NULL);
    for (size_t i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    after_peak();
    temporary();
    overlapping();
    regrown();
    return 0;
}

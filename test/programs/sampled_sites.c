/* Patterns that bias a careless sampler, each from a function of its own. */
#include "program.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PERIOD = 4096 };

SITE static void tiny(void)
{
    for (int i = 0; i < 2000000; i++) {
        void *block = keep(malloc(8));
        if (i % 4 != 0)
            free(block);
    }
}

SITE static void empty(void)
{
    for (int i = 0; i < 8000000; i++)
        free(keep(malloc(0))); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
}

SITE static void huge(void)
{
    keep(calloc(1000, 1000));
}

SITE static void after_huge(void)
{
    keep(aligned_alloc(64, 1024));
}

SITE static void after_failure(void)
{
    if (keep(malloc((size_t)1 << 62)) == NULL)
        free(keep(malloc(1000)));
}

SITE static void first_quarter(void)
{
    free(keep(malloc(PERIOD / 4 - 1)));
}

SITE static void other_quarters(void)
{
    free(keep(malloc(3 * PERIOD / 4 - 1)));
}

SITE static void *seeded(void)
{
    return keep(malloc(3000));
}

SITE static void shrunk(void *block)
{
    keep(realloc(block, 1500));
}

SITE static void *short_thread(void *unused)
{
    keep(malloc(500));
    return unused;
}

SITE static void in_child(void)
{
    for (size_t size = 1; size < 2000; size++)
        keep(malloc(size));
}

int main(void)
{
    tiny();
    empty();
    for (int i = 0; i < 100; i++)
        huge();
    for (int i = 0; i < 10000; i++) {
        free(keep(malloc(100000)));
        after_huge();
        after_failure();
        first_quarter();
        other_quarters();
        shrunk(seeded());
        pthread_t thread;
        if (pthread_create(&thread, NULL, short_thread, NULL) != 0 ||
            pthread_join(thread, NULL) != 0)
            return 1;
    }
    for (int i = 0; i < 4; i++) {
        if (fork() == 0) {
            in_child();
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}

/* Runs threads, forks and a plugin over and over until its input ends, then prints its own count of
 * what `replace` allocated: objects, bytes, live objects and live bytes. */
#include "program.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, SLOTS = 50000, TURNS = 20000 };

static size_t *_Atomic slots[SLOTS];
static _Atomic size_t objects, space;

SITE static void *replace(void *seed)
{
    unsigned state = (unsigned)(size_t)seed;
    for (int turn = 0; turn < TURNS; turn++) {
        size_t size = sizeof size + (size_t)rand_r(&state) % 500;
        size_t *_Atomic *slot = &slots[rand_r(&state) % SLOTS];
        size_t *block = turn % 4 ? malloc(size) : realloc(atomic_exchange(slot, NULL), size);
        *block = size;
        free(atomic_exchange(slot, block));
        objects++;
        space += size;
    }
    return NULL;
}

static void run_round(size_t round, const char *plugin_path)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, replace, (void *)(round * THREADS + i)) != 0)
            abort();
    void *plugin = dlopen(plugin_path, RTLD_NOW);
    if (plugin == NULL || dlclose(plugin) != 0)
        abort();
    pid_t child = fork();
    if (child == 0)
        _exit(replace(NULL) != NULL);
    int status;
    if (waitpid(child, &status, 0) != child || status != 0)
        abort();
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Slow snapshots can hold back up to twice as many cells as are live. Starting with that many spare
 * means that any later growth is a leak. */
static void reach_high_water(void)
{
    static void *blocks[3 * SLOTS];
    for (int i = 0; i < 3 * SLOTS; i++)
        blocks[i] = keep(malloc(1));
    for (int i = 0; i < 3 * SLOTS; i++)
        free(blocks[i]);
}

int main(int argc, char **argv)
{
    reach_high_water();
    for (size_t round = 0; poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0; round++)
        run_round(round, argv[argc - 1]);
    size_t live = 0;
    size_t live_space = 0;
    for (size_t i = 0; i < SLOTS; i++) {
        live += slots[i] != NULL;
        live_space += slots[i] != NULL ? *slots[i] : 0;
    }
    printf("%zu %zu %zu %zu\n", objects, space, live, live_space);
    return 0;
}

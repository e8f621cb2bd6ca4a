/* new_stacks COUNT [THREADS [KIND [FILE]]]: each thread allocates and frees under COUNT different
 * stacks, as an interpreter or a parser does over weeks. Then late_leak keeps 16 MiB, and the
 * program prints "ready PID". It does all that again for each line of its input.
 *
 * KIND is malloc, realloc, mmap, pool or lock; or `same`, for malloc with the same stacks in all
 * threads, which then stay. FILE gets the count of the allocations that are complete, as eight
 * bytes. */
#include "stack_paths.h"

#include <fcntl.h>
#include <heapledger.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 100000, MAX_THREADS = 4096, THREAD_STACK = 65536 };

static long count;
static const char *kind;
static _Atomic uint64_t own_progress;
static _Atomic uint64_t *progress = &own_progress;
static _Atomic uint64_t next_path;
static pthread_barrier_t done;
static void *volatile kept[16];

static SITE void pass(void *unused)
{
    (void)unused;
    if (strcmp(kind, "realloc") == 0) {
        free(keep(realloc(keep(malloc(SIZE / 2)), SIZE / 2)));
    } else if (strcmp(kind, "mmap") == 0) {
        size_t page = (size_t)getpagesize();
        char *start = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(start + page, page);
        munmap(start, page);
        munmap(start + 2 * page, page);
    } else if (strcmp(kind, "pool") == 0) {
        char block;
        heapledger_pool_alloc("passing", keep(&block), SIZE);
        heapledger_pool_free("passing", &block);
    } else if (strcmp(kind, "lock") == 0) {
        pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&lock);
        pthread_mutex_timedlock(&lock, &(struct timespec){0});
        pthread_mutex_unlock(&lock);
    } else {
        free(keep(malloc(SIZE)));
    }
    ++*progress;
}

static SITE void *work(void *is_main)
{
    int same = strcmp(kind, "same") == 0;
    for (uint64_t i = 0; i < (uint64_t)count; i++)
        call_under_stack(same ? i : next_path++, pass, NULL);
    pthread_barrier_wait(&done);
    if (same && is_main == NULL)
        pause();
    return NULL;
}

static SITE void late_leak(void)
{
    for (int i = 0; i < 16; i++)
        kept[i] = malloc(1 << 20);
}

int main(int argc, char **argv)
{
    count = argc > 1 ? strtol(argv[1], NULL, 10) : 1000000;
    unsigned threads = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) % MAX_THREADS : 1;
    kind = argc > 3 ? argv[3] : "malloc";
    if (argc > 4)
        progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED,
                        open(argv[4], O_RDWR), 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_barrier_init(&done, NULL, threads);
    char line;
    do {
        for (unsigned i = 1; i < threads; i++)
            if (pthread_create(&(pthread_t){0}, &attributes, work, NULL) != 0)
                return 1;
        work(&line);
        late_leak();
        char ready[32];
        size_t length = (size_t)snprintf(ready, sizeof ready, "ready %d\n", getpid());
        if (write(STDOUT_FILENO, ready, length) < 0)
            return 1;
    } while (read(STDIN_FILENO, &line, 1) == 1);
    return 0;
}

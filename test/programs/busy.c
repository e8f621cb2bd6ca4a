/* Threads that allocate, resize and free at random until they are killed. Before and after each
 * call, a thread writes what it will then hold into the file that is given. */
#include "program.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { THREADS = 3, SLOTS = 2000, LARGEST = 3000 };

struct count {
    int64_t allocations;
    int64_t blocks;
    int64_t bytes;
};

/* The kill may come between any two stores, so a count is valid only once `step` has passed it. */
struct book {
    int64_t step;
    struct count counts[4];
};

static void publish(volatile struct book *book, struct count count)
{
    book->counts[(book->step + 1) % 4] = count;
    book->step++;
}

SITE static void *work(void *argument)
{
    volatile struct book *book = argument;
    char name[16];
    snprintf(name, sizeof name, "w%d", (int)((uintptr_t)book % 4096 / sizeof *book));
    pthread_setname_np(pthread_self(), name);
    void *blocks[SLOTS] = {0};
    int64_t sizes[SLOTS] = {0};
    struct count count = {0};
    for (unsigned seed = (unsigned)name[1];;) {
        int slot = rand_r(&seed) % SLOTS;
        int64_t size = blocks[slot] != NULL && rand_r(&seed) % 2 ? 0 : 1 + rand_r(&seed) % LARGEST;
        count.allocations += size != 0;
        count.blocks += (size != 0) - (sizes[slot] != 0);
        count.bytes += size - sizes[slot];
        publish(book, count);
        if (size == 0)
            free(blocks[slot]);
        blocks[slot] = size == 0          ? NULL
                       : sizes[slot] == 0 ? malloc((size_t)size)
                                          : realloc(blocks[slot], (size_t)size);
        sizes[slot] = size;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int fd = open(argv[argc - 1], O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (fd < 0 || ftruncate(fd, THREADS * sizeof(struct book)) != 0)
        return 1;
    struct book *books = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    pthread_t thread;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, work, &books[i]);
    puts("busy");
    fflush(stdout);
    return pthread_join(thread, NULL);
}

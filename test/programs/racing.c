/* Allocates and maps in two threads and in a child. With an argument, the threads have a race. */
#include "program.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *work(void *counter)
{
    for (int i = 0; i < 100; i++) {
        free(keep(realloc(keep(calloc(1, 10)), 1000)));
        free(keep(aligned_alloc(64, 64)));
        munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
        ++*(volatile long *)counter;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    (void)argv;
    static long counters[2];
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(work(counters) != NULL);
    waitpid(child, &status, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, work, &counters[argc == 1]);
    work(counters);
    pthread_join(thread, NULL);
    puts("done");
    return status != 0;
}

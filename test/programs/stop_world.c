/* Like a garbage collector, stops a thread by a signal and maps memory meanwhile. The thread
 * allocates under ever new stacks. It ends after the first pause that was long, or after 200, and
 * prints how many bytes it has left mapped. */
#include "stack_paths.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MAX_PAUSES = 200, MAPS_PER_PAUSE = 100, SIZE = 65536, WARM_UP = 100 };

static sem_t stopped;
static int resume[2];
static _Atomic long progress;

static void stop(int number)
{
    sem_post(&stopped);
    if (read(resume[0], &number, 1) != 1)
        abort();
}

static SITE void pass(void *unused)
{
    (void)unused;
    free(keep(malloc(1)));
}

static void *mutate(void *unused)
{
    for (;;)
        call_under_stack((uint64_t)progress++, pass, unused);
    return NULL;
}

static SITE void map(void *unused)
{
    (void)unused;
    keep(mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(void)
{
    pthread_t thread;
    sem_init(&stopped, 0, 0);
    if (pipe(resume) != 0 || signal(SIGUSR1, stop) == SIG_ERR ||
        pthread_create(&thread, NULL, mutate, NULL) != 0)
        return 1;
    uint64_t maps = 0;
    double longest = 0;
    for (int pauses = 0; pauses < MAX_PAUSES && longest < 0.2; pauses++) {
        for (long until = progress + WARM_UP; progress < until;)
            usleep(100);
        pthread_kill(thread, SIGUSR1);
        sem_wait(&stopped);
        longest = -now();
        for (int i = 0; i < MAPS_PER_PAUSE; i++)
            call_under_stack(maps++, map, NULL);
        longest += now();
        if (write(resume[1], "", 1) != 1)
            return 1;
    }
    printf("%lu\n", maps * SIZE);
    return 0;
}

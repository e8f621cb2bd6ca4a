/* Threads that have ended, each with a block as its argument and one of twice that size as its
 * result. Only those of the thread that is neither joined nor detached can still be had. */
#include "program.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { JOINED, DETACHED_EARLY, DETACHED_LATE, JOINABLE, THREADS };

static const size_t sizes[THREADS] = {1, 10, 100, 1000};
static size_t started;
static pthread_barrier_t barrier;

static void *run(void *argument)
{
    (void)argument;
    void *result = calloc(2, sizes[started]);
    pthread_barrier_wait(&barrier);
    /* No thread ends before the last has started, so no stack is reused. */
    while (__atomic_load_n(&started, __ATOMIC_ACQUIRE) < THREADS)
        usleep(1000);
    return result;
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, run, calloc(1, sizes[i]));
        pthread_barrier_wait(&barrier);
        if (i == DETACHED_EARLY)
            pthread_detach(threads[i]);
        __atomic_store_n(&started, i + 1, __ATOMIC_RELEASE);
    }
    /* The folder has two links, and one for each thread. */
    for (struct stat tasks; stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 3;)
        usleep(1000);
    pthread_join(threads[JOINED], NULL);
    pthread_detach(threads[DETACHED_LATE]);
    return 0;
}

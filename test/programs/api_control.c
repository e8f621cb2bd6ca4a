/* Uses the API's controls from several threads, and prints what they answer. */
#include "program.h"

#include <heapledger.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4 };

SITE static void *make(size_t size)
{
    return keep(malloc(size));
}

SITE static int write_slowly(const void *bytes, size_t size, void *file)
{
    void *copy = memcpy(malloc(size), bytes, size);
    size_t written = fwrite(copy, 1, size, (FILE *)file);
    free(copy);
    return written != size;
}

static int refuse(const void *bytes, size_t size, void *unused)
{
    (void)bytes, (void)size, (void)unused;
    return 7;
}

static void *dump_and_fetch(void *name)
{
    FILE *file = fopen((char *)name, "w");
    int failed = heapledger_dump() != 0 || heapledger_fetch(write_slowly, file) != 0;
    fclose(file);
    return failed ? name : NULL;
}

static int run_threads(void)
{
    static char names[THREADS][16];
    pthread_t threads[THREADS];
    int failures = 0;
    for (int i = 0; i < THREADS; i++) {
        snprintf(names[i], sizeof names[i], "fetched-%d", i);
        pthread_create(&threads[i], NULL, dump_and_fetch, names[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        failures += failed != NULL;
    }
    return failures;
}

int main(void)
{
    errno = EDOM;
    int present = heapledger_present();
    make(1);
    heapledger_start();
    void *first = make(1000);
    free(make(5000));
    heapledger_stop();
    make(70000);
    free(first);
    heapledger_resume();
    make(300);
    struct heapledger_stats stats;
    int result = heapledger_stats(&stats, sizeof stats);
    uint64_t older[2] = {9, 9};
    heapledger_stats((struct heapledger_stats *)older, sizeof older[0]);
    int refusal = heapledger_fetch(refuse, NULL);
    int untouched = errno == EDOM && dlerror() == NULL && older[1] == 9;
    printf("%d %d %d %d %d\n", present, result, refusal, untouched, run_threads());
    printf("%lu %lu %lu %lu %lu %lu\n", stats.live_bytes, stats.live_blocks, stats.peak_bytes,
           stats.allocations, stats.allocated_bytes, stats.recording);
    return 0;
}

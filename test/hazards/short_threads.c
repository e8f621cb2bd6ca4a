/* Runs 100,000 short threads, each under a name of its own. Once the first 10,000 are over, the
 * process must stop growing. `work` allocates 64 bytes in each. */
#include "hazard.h"
#include <pthread.h>

enum { THREADS = 100000, BATCH = 4, ALLOWED_PAGES = 256 };

NOIPA static void *work(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "job-%d", *(int *)number);
    CHECK(pthread_setname_np(pthread_self(), name) == 0);
    free(opaque(malloc(64)));
    return NULL;
}

static long resident_pages(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file != NULL && fgets(line, sizeof line, file) != NULL);
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10);
}

int main(void)
{
    long settled = 0;
    for (int first = 0; first < THREADS; first += BATCH) {
        pthread_t threads[BATCH];
        int numbers[BATCH];
        for (int i = 0; i < BATCH; i++) {
            numbers[i] = first + i;
            CHECK(pthread_create(&threads[i], NULL, work, &numbers[i]) == 0);
        }
        for (int i = 0; i < BATCH; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
        if (first == THREADS / 10)
            settled = resident_pages();
    }
    CHECK(resident_pages() - settled < ALLOWED_PAGES);
    hazard_marker();
    return hazard_ok();
}

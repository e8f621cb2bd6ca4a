/* Threads map and unmap at once, so that each keeps getting addresses that another has only just
 * given up, while the main thread forks. Each keeps 100 pages from `kept_mapping`. */
#include "hazard.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { THREADS = 4, PAGE = 4096 };

NOIPA static void *kept_mapping(void)
{
    return opaque(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

NOIPA static void passing_mapping(void)
{
    void *start = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start = mremap(start, PAGE, 2L * PAGE, MREMAP_MAYMOVE);
    CHECK(start != MAP_FAILED && munmap(start, 2L * PAGE) == 0);
}

static void *work(void *unused)
{
    for (int i = 0; i < 5000; i++) {
        passing_mapping();
        CHECK(i % 50 != 0 || kept_mapping() != MAP_FAILED);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < 10; i++) {
        pid_t child = i % 2 ? fork() : _Fork();
        if (child == 0) {
            passing_mapping();
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    hazard_marker();
    return hazard_ok();
}

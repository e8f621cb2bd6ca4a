/* Exits while other threads run. They must get no more time than they would without us: each fails
 * if, after the last destructor, it runs for 30 ms while the main thread waits. Its many stacks
 * make the dump longer. */
#include "hazard.h"
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { THREADS = 40, TICKS_ALLOWED = 30, DEPTH = 17 };

static _Atomic int destroyed;

/* One that only waits for a CPU would do so without us too. */
static int main_thread_waits(void)
{
    char status[128] = {0};
    int fd = open("/proc/self/stat", O_RDONLY);
    CHECK(read(fd, status, sizeof status - 1) > 0 && close(fd) == 0);
    return strstr(status, ") R ") == NULL;
}

static void *tick(void *unused)
{
    for (int late = 0; late < TICKS_ALLOWED; late += destroyed && main_thread_waits())
        usleep(1000);
    CHECK(!"a thread ran on after the exit");
    return unused;
}

NOIPA static void branch_out(int depth)
{
    if (depth == 0) {
        opaque(malloc(1));
        return;
    }
    branch_out(depth - 1);
    branch_out(depth - 1);
    opaque(NULL);
}

__attribute__((destructor)) static void destroy(void)
{
    destroyed = 1;
}

int main(void)
{
    opaque(malloc(2 << 20)); /* enough for the allocator to be asked for its figures */
    branch_out(DEPTH);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, tick, NULL) == 0);
    hazard_marker();
    return hazard_ok();
}

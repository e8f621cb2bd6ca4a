/* Exits while other threads run. They must get no more time than they would without us: each fails
 * if it is still running 30 ms after the last destructor. Its many stacks make the dump longer. */
#include "hazard.h"
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 40, TICKS_ALLOWED = 30, DEPTH = 17 };

static _Atomic int destroyed;

static void *tick(void *unused)
{
    for (int late = 0; late < TICKS_ALLOWED; late += destroyed)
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
    branch_out(DEPTH);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, tick, NULL) == 0);
    hazard_marker();
    return hazard_ok();
}

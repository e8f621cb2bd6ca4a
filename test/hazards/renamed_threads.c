/* A thread allocates from one site under three names: 1 byte under its own choice, 20 under one
 * that it sets by prctl, and 300 under one that another thread gives it. */
#include "hazard.h"
#include <pthread.h>
#include <sys/prctl.h>

static pthread_barrier_t meeting;

NOIPA static void *work(void *unused)
{
    static const size_t sizes[] = {1, 20, 300};
    for (volatile int turn = 0; turn < 3; turn++) {
        if (turn == 0)
            CHECK(pthread_setname_np(pthread_self(), "first") == 0);
        if (turn == 1)
            CHECK(prctl(PR_SET_NAME, "second") == 0);
        for (int i = 0; turn == 2 && i < 2; i++)
            pthread_barrier_wait(&meeting);
        opaque(malloc(sizes[turn]));
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    CHECK(pthread_barrier_init(&meeting, NULL, 2) == 0);
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_barrier_wait(&meeting);
    CHECK(pthread_setname_np(thread, "third") == 0);
    pthread_barrier_wait(&meeting);
    CHECK(pthread_join(thread, NULL) == 0);
    hazard_marker();
    return hazard_ok();
}

/* Four threads swap blocks through shared slots, so that most are freed or moved by a thread that
 * did not allocate them. Each makes 100,000 of 48 bytes in `trade`, and 64 stay live. */
#include "hazard.h"
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, SLOTS = 64, TRADES = 100000 };

static void *_Atomic slots[SLOTS];

NOIPA static void *discard(void *block)
{
    return opaque(realloc(block, 2000));
}

NOIPA static void *trade(void *unused)
{
    for (int i = 0; i < TRADES; i++) {
        void *theirs = atomic_exchange(&slots[i % SLOTS], malloc(48));
        free(i % 3 == 0 ? discard(theirs) : theirs);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, trade, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    hazard_marker();
    return hazard_ok();
}

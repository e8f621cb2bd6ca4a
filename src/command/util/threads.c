#include "command/util/threads.h"

#include "common/base/os.h"

enum { STACK_SIZE = 2 * 1024 * 1024, USUAL_SPARES = 3 };

static _Atomic unsigned spares = USUAL_SPARES;

bool threads_start(pthread_t *thread, void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(thread, &attributes, function, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

bool threads_detach(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    return threads_start(&thread, function, argument) && pthread_detach(thread) == 0;
}

void threads_set_spares(unsigned count)
{
    spares = count;
}

/* It polls, as a worker that does not run at all is taken for one that hangs. */
unsigned threads_take_spares(unsigned wanted, uint64_t patience)
{
    for (uint64_t deadline = os_now(CLOCK_MONOTONIC) + patience;; os_sleep(MILLISECOND)) {
        unsigned left = spares;
        while (!atomic_compare_exchange_weak(&spares, &left, left - MIN(left, wanted)))
            continue;
        if (left > 0 || os_now(CLOCK_MONOTONIC) >= deadline)
            return MIN(left, wanted);
    }
}

void threads_return_spares(unsigned count)
{
    spares += count;
}

bool threads_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline)
{
    struct timespec time = os_timespec(deadline);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &time) == 0;
}

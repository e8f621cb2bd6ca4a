#include "command/dumper/mutex.h"

#include "common/base/assert.h"

static pthread_mutex_t mutexes[] = {[0 ... MUTEX_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};
static _Thread_local unsigned held; /* a bit for each mutex */

enum dumper_mutex mutex_take(enum dumper_mutex mutex)
{
    ASSERT(held >> MIN(mutex, MUTEX_HOST_TABLE) == 0);
    pthread_mutex_lock(&mutexes[mutex]);
    held |= 1U << mutex;
    return mutex;
}

bool mutex_try(enum dumper_mutex mutex)
{
    bool is_taken = pthread_mutex_trylock(&mutexes[mutex]) == 0;
    held |= (unsigned)is_taken << mutex;
    return is_taken;
}

void mutex_release(const enum dumper_mutex *mutex)
{
    ASSERT(mutex_is_held(*mutex));
    held &= ~(1U << *mutex);
    pthread_mutex_unlock(&mutexes[*mutex]);
}

bool mutex_is_held(enum dumper_mutex mutex)
{
    return held >> mutex & 1;
}

void mutex_wait(enum dumper_mutex mutex, pthread_cond_t *condition)
{
    ASSERT(held == 1U << mutex);
    pthread_cond_wait(condition, &mutexes[mutex]);
}

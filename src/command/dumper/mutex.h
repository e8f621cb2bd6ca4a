/* All the mutexes of the dumper's own code, and the order in which a thread may take them. A
 * checking build asserts that order. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* A thread that holds one that is above MUTEX_HOST_TABLE may take those below it. It takes nothing
 * while it holds any of the others. */
enum dumper_mutex {
    MUTEX_LOOP,
    MUTEX_HTTP_CHILD,
    MUTEX_MERGED_FILE,
    MUTEX_CGROUP_MONITORS,
    MUTEX_HOST_TABLE,
    MUTEX_PROFILE_FOLDER,
    MUTEX_DOORBELL,
    MUTEX_WORKERS,
    MUTEX_KEEPER,
    MUTEX_COUNT,
};

/* Takes a mutex, and holds it until the end of the enclosing block. */
#define MUTEX_GUARD(mutex)                                                                         \
    __attribute__((cleanup(mutex_release), unused)) const enum dumper_mutex taken =                \
        mutex_take(mutex)

enum dumper_mutex mutex_take(enum dumper_mutex mutex);
bool mutex_try(enum dumper_mutex mutex);
void mutex_release(const enum dumper_mutex *mutex);

/* Whether the calling thread holds the mutex. It is meant for assertions. */
bool mutex_is_held(enum dumper_mutex mutex);

/* Waits on a condition variable. */
void mutex_wait(enum dumper_mutex mutex, pthread_cond_t *condition);

/* Short forms of pthreads calls. Threads get a stack of 2 MiB, whatever RLIMIT_STACK says. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* These return whether the thread started. threads_detach starts one that is never joined. */
bool threads_start(pthread_t *thread, void *(*function)(void *), void *argument);
bool threads_detach(void *(*function)(void *), void *argument);

/* Returns false once the monotonic clock has passed `deadline`. */
bool threads_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline);

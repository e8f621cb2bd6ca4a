/* What pthreads makes long. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* These return whether they could. Nobody waits for a thread of the second. */
bool threads_start(pthread_t *thread, void *(*function)(void *), void *argument);
bool threads_detach(void *(*function)(void *), void *argument);

/* Returns false once the monotonic clock has passed `deadline`. */
bool threads_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline);

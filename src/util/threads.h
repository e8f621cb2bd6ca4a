/* Two things that pthreads makes long. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a thread that nobody waits for. Returns whether it could. */
bool threads_detach(void *(*function)(void *), void *argument);

/* Returns false once the monotonic clock has passed `deadline`. */
bool threads_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline);

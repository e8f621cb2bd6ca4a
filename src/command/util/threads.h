/* Short forms of pthreads calls. Threads get a stack of 2 MiB, whatever RLIMIT_STACK says. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* These return whether the thread started. threads_detach starts one that is never joined. */
bool threads_start(pthread_t *thread, void *(*function)(void *), void *argument);
bool threads_detach(void *(*function)(void *), void *argument);

/* A process has some spare tasks for the threads and children that come and go. Whoever starts one
 * takes a spare first, and gives it back when the task has ended. Set the number before any is
 * taken. */
void threads_set_spares(unsigned count);

/* Takes up to `wanted`, and returns how many. It waits up to `patience` for the first. */
unsigned threads_take_spares(unsigned wanted, uint64_t patience);
void threads_return_spares(unsigned count);

/* Returns false once the monotonic clock has passed `deadline`. */
bool threads_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline);

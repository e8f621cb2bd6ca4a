/* Hears hosts ring, which they do with the futex `wake` in their ledger's header. A futex needs no
 * descriptor and no right, but epoll cannot wait for one. So one thread waits on as many as the
 * kernel allows, those of the newest hosts, and reads the others ten times a second. Call the
 * functions with MUTEX_LOOP. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The thread calls `notify` when a host has rung. */
void doorbell_init(void (*notify)(void));

void doorbell_add(_Atomic uint32_t *word, void *host);
void doorbell_remove(const void *host);

/* Calls `heard` for each host that has rung since the last call. Returns when it must be called
 * again, on the monotonic clock: never, unless the thread could not be started. */
uint64_t doorbell_collect(void (*heard)(void *host));

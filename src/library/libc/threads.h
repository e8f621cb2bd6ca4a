/* What the library knows of glibc's threads and mutexes. Never allocates. */
#pragma once

#include "common/ledger/scan_info.h"

#include <pthread.h>
#include <stdbool.h>

/* Tells a scan where glibc and the loader are, and the sizes of the thread descriptor and of the
 * static TLS below it. */
void glibc_describe_threads(struct ledger_scan *scan);

static inline bool glibc_mutex_is_robust(const pthread_mutex_t *mutex)
{
    enum { KIND_ROBUST = 16 };
    return __atomic_load_n(&mutex->__data.__kind, __ATOMIC_RELAXED) & KIND_ROBUST;
}

static inline bool glibc_mutex_is_held(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) != 0;
}

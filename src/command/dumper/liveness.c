#include "command/dumper/liveness.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

enum { WAITER_STACK_SIZE = 128 * 1024 }; /* small, as each host has such a thread */

/* The host's mapping of the ledger holds an flock, which the kernel releases at exit or exec. */
static void *wait_for_host(void *argument)
{
    struct liveness *liveness = argument;
    while (flock(liveness->ledger, LOCK_SH) != 0 && errno == EINTR)
        continue;
    RELEASE(&liveness->host_is_gone, true);
    ledger_wake_dumper(liveness->header);
    return NULL;
}

/* Makes the header's `dumper` word a robust futex: if this thread dies, the kernel marks the word
 * and wakes the host. A robust pthread mutex would do the same, but keeps pointers beside its word,
 * where the host could change them. */
static void hold_robust_futex(struct liveness *liveness)
{
    size_t size;
    struct robust_list *entry = &liveness->robust_entry;
    OS_CALL(get_robust_list, 0, &liveness->glibc_robust_list, &size);
    entry->next = &liveness->robust_list.list;
    liveness->robust_list = (struct robust_list_head){
        .list.next = entry,
        .futex_offset = (long)((uintptr_t)&liveness->header->dumper - (uintptr_t)entry),
    };
    OS_CALL(set_robust_list, &liveness->robust_list, sizeof liveness->robust_list);
    atomic_store(&liveness->header->dumper, (uint32_t)gettid() | FUTEX_WAITERS);
}

int liveness_begin(struct liveness *liveness, struct ledger_header *header, int ledger)
{
    *liveness = (struct liveness){.header = header, .ledger = ledger};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WAITER_STACK_SIZE);
    int error = pthread_create(&liveness->waiter, &attributes, wait_for_host, liveness);
    pthread_attr_destroy(&attributes);
    if (error == 0)
        hold_robust_futex(liveness);
    return -error;
}

void liveness_end(struct liveness *liveness)
{
    atomic_store(&liveness->header->dumper, DUMPER_FINISHED);
    os_wake(&liveness->header->dumper);
    OS_CALL(set_robust_list, liveness->glibc_robust_list, sizeof liveness->robust_list);
    pthread_join(liveness->waiter, NULL);
}

void liveness_refuse(struct ledger_header *header)
{
    atomic_store(&header->dumper, FUTEX_OWNER_DIED);
    os_wake(&header->dumper);
}

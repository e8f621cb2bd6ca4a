#include "command/dumper/liveness.h"

#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { WATCHER_STACK = 128 * 1024 };

/* The host's mapping holds the lock. */
static void *watch(void *argument)
{
    struct liveness *liveness = argument;
    while (flock(liveness->ledger, LOCK_SH) != 0 && errno == EINTR)
        continue;
    RELEASE(&liveness->host_ended, true);
    ledger_wake_dumper(liveness->header);
    return NULL;
}

/* If this thread dies, the kernel marks the header's word and wakes the host. A robust pthread
 * mutex would do the same, but keeps pointers beside its word, where the host could change them. */
static void hold_word(struct liveness *liveness)
{
    size_t size;
    OS_CALL(get_robust_list, 0, &liveness->own_robust, &size);
    liveness->entry.next = &liveness->robust.list;
    liveness->robust = (struct robust_list_head){
        .list.next = &liveness->entry,
        .futex_offset = (long)((uintptr_t)&liveness->header->dumper - (uintptr_t)&liveness->entry),
    };
    OS_CALL(set_robust_list, &liveness->robust, sizeof liveness->robust);
    atomic_store(&liveness->header->dumper, (uint32_t)gettid() | FUTEX_WAITERS);
}

int liveness_begin(struct liveness *liveness, struct ledger_header *header, int ledger)
{
    *liveness = (struct liveness){.header = header, .ledger = ledger};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK);
    int error = pthread_create(&liveness->watcher, &attributes, watch, liveness);
    pthread_attr_destroy(&attributes);
    if (error == 0)
        hold_word(liveness);
    return -error;
}

void liveness_end(struct liveness *liveness)
{
    atomic_store(&liveness->header->dumper, DUMPER_FINISHED);
    os_wake(&liveness->header->dumper);
    OS_CALL(set_robust_list, liveness->own_robust, sizeof liveness->robust);
    pthread_join(liveness->watcher, NULL);
}

void liveness_refuse(struct ledger_header *header)
{
    atomic_store(&header->dumper, FUTEX_OWNER_DIED);
    os_wake(&header->dumper);
}

void liveness_tell(struct ledger_header *header, const char *notice)
{
    uint32_t none = NOTICE_NONE;
    if (!atomic_compare_exchange_strong(&header->notice_state, &none, NOTICE_PRINTING))
        return;
    /* The host shortens a long part, which must not cost the cause at the end. */
    const char *cause = strrchr(notice, ':');
    cause = cause != NULL ? cause : notice + strlen(notice);
    struct text first = TEXT_IN(header->notice);
    struct text second = TEXT_IN(header->notice_cause);
    text_add_bytes(&first, notice, (size_t)(cause - notice));
    text_add(&second, cause);
    RELEASE(&header->notice_state, NOTICE_POSTED);
    atomic_fetch_add(&header->attention, 1);
}

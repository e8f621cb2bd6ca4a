#include "dumper/presence.h"

#include "base/os.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { WATCHER_STACK = 128 * 1024 };

/* The host's mapping holds the lock. */
static void *watch(void *argument)
{
    struct presence *presence = argument;
    while (flock(presence->ledger, LOCK_SH) != 0 && errno == EINTR)
        continue;
    RELEASE(&presence->host_ended, true);
    ledger_wake_dumper(presence->header);
    return NULL;
}

/* If this thread dies, the kernel marks the header's word and wakes the host. A robust pthread
 * mutex would do the same, but keeps pointers beside its word, where the host could change them. */
static void hold_word(struct presence *presence)
{
    size_t size;
    OS_CALL(get_robust_list, 0, &presence->own_robust, &size);
    presence->entry.next = &presence->robust.list;
    presence->robust = (struct robust_list_head){
        .list.next = &presence->entry,
        .futex_offset = (long)((uintptr_t)&presence->header->dumper - (uintptr_t)&presence->entry),
    };
    OS_CALL(set_robust_list, &presence->robust, sizeof presence->robust);
    atomic_store(&presence->header->dumper, (uint32_t)gettid() | FUTEX_WAITERS);
}

int presence_begin(struct presence *presence, struct ledger_header *header, int ledger)
{
    *presence = (struct presence){.header = header, .ledger = ledger};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK);
    int error = pthread_create(&presence->watcher, &attributes, watch, presence);
    pthread_attr_destroy(&attributes);
    if (error == 0)
        hold_word(presence);
    return -error;
}

void presence_end(struct presence *presence)
{
    atomic_store(&presence->header->dumper, DUMPER_FINISHED);
    os_wake(&presence->header->dumper);
    OS_CALL(set_robust_list, presence->own_robust, sizeof presence->robust);
    pthread_join(presence->watcher, NULL);
}

void presence_refuse(struct ledger_header *header)
{
    atomic_store(&header->dumper, FUTEX_OWNER_DIED);
    os_wake(&header->dumper);
}

void presence_tell(struct ledger_header *header, const char *notice)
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

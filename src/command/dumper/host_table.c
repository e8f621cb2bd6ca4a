#include "command/dumper/host_table.h"

#include "command/dumper/mutex.h"
#include "common/base/assert.h"
#include "common/base/text.h"

#include <string.h>

static TAILQ_HEAD(, host_table_entry) entries = TAILQ_HEAD_INITIALIZER(entries);

/* Signalled when a host is added or a request is finished. */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void host_table_add(struct host_table_entry *entry, struct ledger_header *header, pid_t pid)
{
    *entry = (struct host_table_entry){.header = header, .key = header->key, .pid = pid};
    STAILQ_INIT(&entry->requests);
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    TAILQ_INSERT_TAIL(&entries, entry, link);
    pthread_cond_broadcast(&changed);
}

void host_table_close(struct host_table_entry *entry)
{
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    entry->is_closed = true;
    while (!STAILQ_EMPTY(&entry->requests)) {
        STAILQ_FIRST(&entry->requests)->outcome = CONTROL_ENDED;
        STAILQ_REMOVE_HEAD(&entry->requests, link);
    }
    pthread_cond_broadcast(&changed);
}

void host_table_remove(struct host_table_entry *entry)
{
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    ASSERT(entry->is_closed && STAILQ_EMPTY(&entry->requests));
    TAILQ_REMOVE(&entries, entry, link);
}

struct host_request *host_table_take_request(struct host_table_entry *entry)
{
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    struct host_request *request = STAILQ_FIRST(&entry->requests);
    if (request != NULL)
        STAILQ_REMOVE_HEAD(&entry->requests, link);
    return request;
}

void host_table_finish(struct host_request *request, enum control_outcome outcome)
{
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    ASSERT(request->outcome == CONTROL_WORKING && outcome != CONTROL_WORKING);
    request->outcome = outcome;
    pthread_cond_broadcast(&changed);
}

static struct host_table_entry *find_entry(uint64_t key)
{
    ASSERT(mutex_is_held(MUTEX_HOST_TABLE));
    struct host_table_entry *entry = TAILQ_FIRST(&entries);
    while (entry != NULL && entry->key != key)
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

pid_t host_table_find(uint64_t key)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + SECOND;
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    const struct host_table_entry *entry;
    while ((entry = find_entry(key)) == NULL &&
           mutex_wait_until(MUTEX_HOST_TABLE, &changed, deadline))
        continue;
    return entry != NULL ? entry->pid : 0;
}

void host_table_submit(struct host_request *request)
{
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    struct host_table_entry *entry = find_entry(request->message.key);
    request->outcome = entry == NULL || entry->is_closed ? CONTROL_ENDED : CONTROL_WORKING;
    if (request->outcome == CONTROL_WORKING) {
        STAILQ_INSERT_TAIL(&entry->requests, request, link);
        ledger_wake_dumper(entry->header);
    }
}

bool host_table_wait(struct host_request *request)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + SECOND;
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    while (request->outcome == CONTROL_WORKING &&
           mutex_wait_until(MUTEX_HOST_TABLE, &changed, deadline))
        continue;
    return request->outcome != CONTROL_WORKING;
}

uint64_t *host_table_keys(size_t *count)
{
    VECTOR(uint64_t) keys = {0};
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    for (struct host_table_entry *at = TAILQ_FIRST(&entries); at != NULL; at = TAILQ_NEXT(at, link))
        if (!at->is_closed)
            *VECTOR_ADD(&keys) = at->key;
    *count = keys.count;
    return keys.at;
}

void host_table_send_heartbeats(void)
{
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    for (struct host_table_entry *at = TAILQ_FIRST(&entries); at != NULL; at = TAILQ_NEXT(at, link))
        atomic_fetch_add(&at->header->heartbeat, 1);
}

static void post_notice(struct ledger_header *header, const char *notice)
{
    uint32_t none = NOTICE_NONE;
    if (!atomic_compare_exchange_strong(&header->notice_state, &none, NOTICE_PRINTING))
        return;
    /* A long text is cut short. What follows the last colon has a field of its own, so that a long
     * path cannot push out the cause of an error. */
    const char *cause = strrchr(notice, ':');
    cause = cause != NULL ? cause : notice + strlen(notice);
    struct text first = TEXT_IN(header->notice);
    struct text second = TEXT_IN(header->notice_cause);
    text_add_bytes(&first, notice, (size_t)(cause - notice));
    text_add(&second, cause);
    RELEASE(&header->notice_state, NOTICE_POSTED);
    atomic_fetch_add(&header->refresh_count, 1);
}

void host_table_warn(const struct host_table_entry *entry, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *notice = memory_format_list(format, arguments);
    va_end(arguments);
    MUTEX_GUARD(MUTEX_HOST_TABLE);
    entry = entry != NULL ? entry : TAILQ_FIRST(&entries);
    if (entry != NULL)
        post_notice(entry->header, notice);
}

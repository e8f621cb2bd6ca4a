#include "command/dumper/host_table.h"

#include "command/dumper/mutex.h"
#include "command/dumper/notice.h"
#include "common/base/assert.h"

static TAILQ_HEAD(, host_table_entry) entries = TAILQ_HEAD_INITIALIZER(entries);

/* Signalled when a host is added or a request is finished. */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void broadcast_and_unlock(void)
{
    pthread_cond_broadcast(&changed);
    mutex_release(MUTEX_HOST_TABLE);
}

void host_table_add(struct host_table_entry *entry, struct ledger_header *header, pid_t pid)
{
    *entry = (struct host_table_entry){.header = header, .key = header->key, .pid = pid};
    STAILQ_INIT(&entry->requests);
    mutex_take(MUTEX_HOST_TABLE);
    TAILQ_INSERT_TAIL(&entries, entry, link);
    broadcast_and_unlock();
}

void host_table_close(struct host_table_entry *entry)
{
    mutex_take(MUTEX_HOST_TABLE);
    entry->is_closed = true;
    mutex_release(MUTEX_HOST_TABLE);
    for (struct host_request *request; (request = host_table_take_request(entry)) != NULL;)
        host_table_finish(request, CONTROL_ENDED);
}

void host_table_remove(struct host_table_entry *entry)
{
    mutex_take(MUTEX_HOST_TABLE);
    ASSERT(entry->is_closed && STAILQ_EMPTY(&entry->requests));
    TAILQ_REMOVE(&entries, entry, link);
    mutex_release(MUTEX_HOST_TABLE);
}

struct host_request *host_table_take_request(struct host_table_entry *entry)
{
    mutex_take(MUTEX_HOST_TABLE);
    struct host_request *request = STAILQ_FIRST(&entry->requests);
    if (request != NULL)
        STAILQ_REMOVE_HEAD(&entry->requests, link);
    mutex_release(MUTEX_HOST_TABLE);
    return request;
}

void host_table_finish(struct host_request *request, enum control_outcome outcome)
{
    mutex_take(MUTEX_HOST_TABLE);
    ASSERT(request->outcome == CONTROL_WORKING && outcome != CONTROL_WORKING);
    request->outcome = outcome;
    broadcast_and_unlock();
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
    mutex_take(MUTEX_HOST_TABLE);
    const struct host_table_entry *entry;
    while ((entry = find_entry(key)) == NULL &&
           mutex_wait_until(MUTEX_HOST_TABLE, &changed, deadline))
        continue;
    pid_t pid = entry != NULL ? entry->pid : 0;
    mutex_release(MUTEX_HOST_TABLE);
    return pid;
}

void host_table_submit(struct host_request *request)
{
    mutex_take(MUTEX_HOST_TABLE);
    struct host_table_entry *entry = find_entry(request->message.key);
    request->outcome = entry == NULL || entry->is_closed ? CONTROL_ENDED : CONTROL_WORKING;
    if (request->outcome == CONTROL_WORKING) {
        STAILQ_INSERT_TAIL(&entry->requests, request, link);
        ledger_wake_dumper(entry->header);
    }
    mutex_release(MUTEX_HOST_TABLE);
}

bool host_table_wait(struct host_request *request)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + SECOND;
    mutex_take(MUTEX_HOST_TABLE);
    while (request->outcome == CONTROL_WORKING &&
           mutex_wait_until(MUTEX_HOST_TABLE, &changed, deadline))
        continue;
    bool finished = request->outcome != CONTROL_WORKING;
    mutex_release(MUTEX_HOST_TABLE);
    return finished;
}

uint64_t *host_table_keys(size_t *count)
{
    VECTOR(uint64_t) keys = {0};
    mutex_take(MUTEX_HOST_TABLE);
    for (struct host_table_entry *at = TAILQ_FIRST(&entries); at != NULL; at = TAILQ_NEXT(at, link))
        if (!at->is_closed)
            *VECTOR_ADD(&keys) = at->key;
    mutex_release(MUTEX_HOST_TABLE);
    *count = keys.count;
    return keys.at;
}

void host_table_post_notice(const char *notice)
{
    mutex_take(MUTEX_HOST_TABLE);
    if (!TAILQ_EMPTY(&entries))
        notice_post(TAILQ_FIRST(&entries)->header, notice);
    mutex_release(MUTEX_HOST_TABLE);
}

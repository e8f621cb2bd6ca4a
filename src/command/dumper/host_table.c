#include "command/dumper/host_table.h"

#include "command/dumper/liveness.h"
#include "command/util/threads.h"

/* No other lock is taken under this one. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct host_table_entry *entries;
} roster = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};

static void unlock_changed(void)
{
    pthread_cond_broadcast(&roster.changed);
    pthread_mutex_unlock(&roster.lock);
}

static struct host_table_entry **link_to(const struct host_table_entry *entry)
{
    struct host_table_entry **link = &roster.entries;
    while (*link != entry)
        link = &(*link)->next;
    return link;
}

void host_table_join(struct host_table_entry *entry, struct ledger_header *header, pid_t pid)
{
    *entry = (struct host_table_entry){.header = header, .key = header->key, .pid = pid};
    pthread_mutex_lock(&roster.lock);
    *link_to(NULL) = entry;
    unlock_changed();
}

static void end_job(struct job *job)
{
    job->outcome = CONTROL_ENDED;
    job->finished = true;
}

void host_table_close(struct host_table_entry *entry)
{
    pthread_mutex_lock(&roster.lock);
    entry->ending = true;
    for (; entry->jobs != NULL; entry->jobs = entry->jobs->next)
        end_job(entry->jobs);
    unlock_changed();
}

void host_table_leave(struct host_table_entry *entry)
{
    pthread_mutex_lock(&roster.lock);
    *link_to(entry) = entry->next;
    pthread_mutex_unlock(&roster.lock);
}

struct job *host_table_next_job(struct host_table_entry *entry)
{
    pthread_mutex_lock(&roster.lock);
    struct job *job = entry->jobs;
    if (job != NULL)
        entry->jobs = job->next;
    pthread_mutex_unlock(&roster.lock);
    return job;
}

void host_table_finish(struct job *job)
{
    pthread_mutex_lock(&roster.lock);
    job->finished = true;
    unlock_changed();
}

static struct host_table_entry *entry_for(uint64_t key)
{
    struct host_table_entry *entry = roster.entries;
    while (entry != NULL && entry->key != key)
        entry = entry->next;
    return entry;
}

pid_t host_table_find(uint64_t key)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + SECOND;
    pthread_mutex_lock(&roster.lock);
    const struct host_table_entry *entry;
    while ((entry = entry_for(key)) == NULL &&
           threads_wait_until(&roster.changed, &roster.lock, deadline))
        continue;
    pid_t pid = entry != NULL ? entry->pid : 0;
    pthread_mutex_unlock(&roster.lock);
    return pid;
}

void host_table_submit(struct job *job)
{
    pthread_mutex_lock(&roster.lock);
    struct host_table_entry *entry = entry_for(job->request.key);
    if (entry == NULL || entry->ending) {
        end_job(job);
    } else {
        struct job **link = &entry->jobs;
        while (*link != NULL)
            link = &(*link)->next;
        *link = job;
        ledger_wake_dumper(entry->header);
    }
    pthread_mutex_unlock(&roster.lock);
}

bool host_table_await(struct job *job)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + SECOND;
    pthread_mutex_lock(&roster.lock);
    while (!job->finished && threads_wait_until(&roster.changed, &roster.lock, deadline))
        continue;
    bool finished = job->finished;
    pthread_mutex_unlock(&roster.lock);
    return finished;
}

uint64_t *host_table_keys(size_t *count)
{
    VECTOR(uint64_t) keys = {0};
    pthread_mutex_lock(&roster.lock);
    for (const struct host_table_entry *entry = roster.entries; entry != NULL; entry = entry->next)
        if (!entry->ending)
            *VECTOR_ADD(&keys) = entry->key;
    pthread_mutex_unlock(&roster.lock);
    *count = keys.count;
    return keys.at;
}

void host_table_tell(const char *notice)
{
    pthread_mutex_lock(&roster.lock);
    if (roster.entries != NULL)
        liveness_tell(roster.entries->header, notice);
    pthread_mutex_unlock(&roster.lock);
}

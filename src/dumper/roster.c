#include "dumper/roster.h"

#include "dumper/presence.h"
#include "util/threads.h"

/* No other lock is taken under this one. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct roster_entry *entries;
} roster = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};

static void unlock_changed(void)
{
    pthread_cond_broadcast(&roster.changed);
    pthread_mutex_unlock(&roster.lock);
}

static struct roster_entry **link_to(const struct roster_entry *entry)
{
    struct roster_entry **link = &roster.entries;
    while (*link != entry)
        link = &(*link)->next;
    return link;
}

void roster_join(struct roster_entry *entry, struct ledger_header *header, pid_t pid)
{
    *entry = (struct roster_entry){.header = header, .key = header->key, .pid = pid};
    pthread_mutex_lock(&roster.lock);
    *link_to(NULL) = entry;
    unlock_changed();
}

static void end_job(struct job *job)
{
    job->outcome = CONTROL_ENDED;
    job->finished = true;
}

void roster_close(struct roster_entry *entry)
{
    pthread_mutex_lock(&roster.lock);
    entry->ending = true;
    for (; entry->jobs != NULL; entry->jobs = entry->jobs->next)
        end_job(entry->jobs);
    unlock_changed();
}

void roster_leave(struct roster_entry *entry)
{
    pthread_mutex_lock(&roster.lock);
    *link_to(entry) = entry->next;
    pthread_mutex_unlock(&roster.lock);
}

struct job *roster_next_job(struct roster_entry *entry)
{
    pthread_mutex_lock(&roster.lock);
    struct job *job = entry->jobs;
    if (job != NULL)
        entry->jobs = job->next;
    pthread_mutex_unlock(&roster.lock);
    return job;
}

void roster_finish(struct job *job)
{
    pthread_mutex_lock(&roster.lock);
    job->finished = true;
    unlock_changed();
}

static struct roster_entry *entry_for(uint64_t key)
{
    struct roster_entry *entry = roster.entries;
    while (entry != NULL && entry->key != key)
        entry = entry->next;
    return entry;
}

pid_t roster_find(uint64_t key)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + SECOND;
    pthread_mutex_lock(&roster.lock);
    const struct roster_entry *entry;
    while ((entry = entry_for(key)) == NULL &&
           threads_wait_until(&roster.changed, &roster.lock, deadline))
        continue;
    pid_t pid = entry != NULL ? entry->pid : 0;
    pthread_mutex_unlock(&roster.lock);
    return pid;
}

void roster_submit(struct job *job)
{
    pthread_mutex_lock(&roster.lock);
    struct roster_entry *entry = entry_for(job->request.key);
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

bool roster_await(struct job *job)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + SECOND;
    pthread_mutex_lock(&roster.lock);
    while (!job->finished && threads_wait_until(&roster.changed, &roster.lock, deadline))
        continue;
    bool finished = job->finished;
    pthread_mutex_unlock(&roster.lock);
    return finished;
}

uint64_t *roster_keys(size_t *count)
{
    VECTOR(uint64_t) keys = {0};
    pthread_mutex_lock(&roster.lock);
    for (const struct roster_entry *entry = roster.entries; entry != NULL; entry = entry->next)
        if (!entry->ending)
            *VECTOR_ADD(&keys) = entry->key;
    pthread_mutex_unlock(&roster.lock);
    *count = keys.count;
    return keys.at;
}

void roster_tell(const char *notice)
{
    pthread_mutex_lock(&roster.lock);
    if (roster.entries != NULL)
        presence_tell(roster.entries->header, notice);
    pthread_mutex_unlock(&roster.lock);
}

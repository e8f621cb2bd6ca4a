#include "command/http/queue.h"

#include "command/profile/filter.h"
#include "command/profile/merge.h"
#include "common/base/options.h"
#include "common/base/os.h"

#include <microhttpd.h>
#include <poll.h>

enum { REST_FACTOR = 9 };
#define HANG_UP_CHECK (250 * MILLISECOND)

struct load {
    struct profile profile;
    char *fault;
    uint64_t began;
    bool is_cpu;
    unsigned holders;
};

struct worker {
    struct queue *queue;
    struct job *jobs[QUEUE_MOST_JOBS]; /* NULL for a free place */
};

static void release(struct load *load)
{
    if (load == NULL || --load->holders > 0)
        return;
    profile_free(&load->profile);
    free(load->fault);
    free(load);
}

void queue_add(struct queue *queue, struct job *job)
{
    if (queue->jobs == QUEUE_MOST_JOBS) {
        job->finish(job, reply_refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                                       "%d requests are waiting already", QUEUE_MOST_JOBS));
        return;
    }
    if (job->span != 0 && queue->differences == QUEUE_MOST_DIFFERENCES) {
        job->finish(job, reply_refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                                       "%d requests with ?seconds are waiting already",
                                       QUEUE_MOST_DIFFERENCES));
        return;
    }
    queue->jobs++;
    queue->differences += job->span != 0;
    job->next = queue->arrivals;
    while (!atomic_compare_exchange_weak(&queue->arrivals, &job->next, job))
        continue;
    queue->bell++;
    os_wake(&queue->bell);
}

static void take_arrivals(struct worker *worker)
{
    size_t place = 0;
    for (struct job *job = atomic_exchange(&worker->queue->arrivals, NULL); job != NULL;
         job = job->next) {
        while (worker->jobs[place] != NULL)
            place++;
        worker->jobs[place] = job;
    }
}

static void finish(struct worker *worker, size_t place, struct reply *reply)
{
    struct job *job = worker->jobs[place];
    worker->jobs[place] = NULL;
    release(job->before);
    worker->queue->differences -= job->span != 0;
    worker->queue->jobs--;
    job->finish(job, reply);
}

/* Returns when the first of the rest is due. */
static uint64_t drop_abandoned(struct worker *worker)
{
    uint64_t due = OS_FOREVER;
    for (size_t i = 0; i < QUEUE_MOST_JOBS; i++) {
        const struct job *job = worker->jobs[i];
        if (job == NULL)
            continue;
        if (poll(&(struct pollfd){.fd = job->socket, .events = POLLRDHUP}, 1, 0) > 0)
            finish(worker, i, reply_refusal(MHD_HTTP_BAD_REQUEST, "the client hung up"));
        else
            due = MIN(due, job->due);
    }
    return due;
}

static bool is_due(const struct job *job, const struct load *load)
{
    return job != NULL && job->due <= load->began &&
           (job->route->needs == ROUTE_CPU) == load->is_cpu;
}

/* Also answers the later jobs that ask the same. */
static void answer(struct worker *worker, size_t first, struct load *load)
{
    const struct job asked = *worker->jobs[first];
    struct moments moments = {&load->profile, asked.before != NULL ? &asked.before->profile : NULL};
    struct reply *reply = load->fault != NULL
                              ? reply_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, "%s", load->fault)
                              : routes_answer(asked.route, moments);
    for (size_t i = first; i < QUEUE_MOST_JOBS; i++) {
        const struct job *job = worker->jobs[i];
        if (is_due(job, load) && job->route == asked.route && job->span == asked.span &&
            job->before == asked.before)
            finish(worker, i, reply_hold(reply));
    }
    reply_release(reply);
}

char *queue_load(const struct feed *feed, struct profile *profile)
{
    char *fault = feed->load(feed, EVENTS_HEAP, profile);
    if (fault == NULL && filter_knows_label(profile, MERGE_BASE_LABEL))
        return memory_copy_string("the source is a difference, which cannot be served");
    return fault;
}

static void load_for_due_jobs(struct worker *worker, const struct feed *feed, uint64_t now,
                              bool is_cpu)
{
    struct load *load = NEW(struct load, 1);
    *load = (struct load){.began = now, .is_cpu = is_cpu, .holders = 1};
    bool any = false;
    for (size_t i = 0; i < QUEUE_MOST_JOBS; i++)
        any |= is_due(worker->jobs[i], load);
    if (any && !is_cpu)
        load->fault = queue_load(feed, &load->profile);
    else if (any && (load->fault = feed->load(feed, EVENTS_CPU, &load->profile)) == NULL)
        load->fault = routes_prepare_cpu(&load->profile);
    for (size_t i = 0; i < QUEUE_MOST_JOBS; i++) {
        struct job *job = worker->jobs[i];
        if (!is_due(job, load))
            continue;
        if (load->fault == NULL && job->span != 0 && job->before == NULL) {
            job->before = load;
            job->due = now + job->span;
            load->holders++;
        } else {
            answer(worker, i, load);
        }
    }
    release(load);
}

void queue_work(struct queue *queue, const struct feed *feed)
{
    struct worker worker = {.queue = queue};
    for (uint64_t rested = 0;;) {
        uint32_t bell = queue->bell;
        take_arrivals(&worker);
        uint64_t due = drop_abandoned(&worker);
        due = MAX(due, rested);
        uint64_t now = os_now(CLOCK_MONOTONIC);
        if (now < due) {
            os_wait(&queue->bell, bell,
                    due == OS_FOREVER ? OS_FOREVER : MIN(due - now, HANG_UP_CHECK));
            continue;
        }
        load_for_due_jobs(&worker, feed, now, false);
        load_for_due_jobs(&worker, feed, now, true);
        uint64_t end = os_now(CLOCK_MONOTONIC);
        rested = end + REST_FACTOR * (end - now);
    }
}

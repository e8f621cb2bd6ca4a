#include "command/http/queue.h"

#include "command/profile/filter.h"
#include "command/profile/merge.h"
#include "common/base/options.h"
#include "common/base/os.h"

#include <microhttpd.h>
#include <poll.h>

enum { IDLE_FACTOR = 9 };
#define HANG_UP_CHECK (250 * MILLISECOND)

struct shared_load {
    struct profile profile;
    char *error;
    uint64_t began;
    bool is_cpu;
    unsigned references;
};

struct http_worker {
    struct http_queue *queue;
    struct http_job *jobs[QUEUE_MAX_JOBS]; /* NULL for a free place */
};

static void release(struct shared_load *load)
{
    if (load == NULL || --load->references > 0)
        return;
    profile_free(&load->profile);
    free(load->error);
    free(load);
}

void queue_add(struct http_queue *queue, struct http_job *job)
{
    if (queue->jobs == QUEUE_MAX_JOBS) {
        job->finish(job, reply_refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                                       "%d requests are waiting already", QUEUE_MAX_JOBS));
        return;
    }
    if (job->span != 0 && queue->differences == QUEUE_MAX_DIFFERENCES) {
        job->finish(job, reply_refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                                       "%d requests with ?seconds are waiting already",
                                       QUEUE_MAX_DIFFERENCES));
        return;
    }
    queue->jobs++;
    queue->differences += job->span != 0;
    job->next = queue->arrivals;
    while (!atomic_compare_exchange_weak(&queue->arrivals, &job->next, job))
        continue;
    queue->wakeups++;
    os_wake(&queue->wakeups);
}

static void take_arrivals(struct http_worker *worker)
{
    size_t place = 0;
    for (struct http_job *job = atomic_exchange(&worker->queue->arrivals, NULL); job != NULL;
         job = job->next) {
        while (worker->jobs[place] != NULL)
            place++;
        worker->jobs[place] = job;
    }
}

static void finish(struct http_worker *worker, size_t place, struct reply *reply)
{
    struct http_job *job = worker->jobs[place];
    worker->jobs[place] = NULL;
    release(job->before);
    worker->queue->differences -= job->span != 0;
    worker->queue->jobs--;
    job->finish(job, reply);
}

/* Finishes the jobs whose clients have hung up. Returns when the first of the others is due. */
static uint64_t drop_abandoned(struct http_worker *worker)
{
    uint64_t due = OS_FOREVER;
    for (size_t i = 0; i < QUEUE_MAX_JOBS; i++) {
        const struct http_job *job = worker->jobs[i];
        if (job == NULL)
            continue;
        if (poll(&(struct pollfd){.fd = job->socket, .events = POLLRDHUP}, 1, 0) > 0)
            finish(worker, i, reply_refusal(MHD_HTTP_BAD_REQUEST, "the client hung up"));
        else
            due = MIN(due, job->due);
    }
    return due;
}

static bool is_due(const struct http_job *job, const struct shared_load *load)
{
    return job != NULL && job->due <= load->began &&
           (job->route->needs == ROUTE_CPU) == load->is_cpu;
}

/* Answers the job at `first`, and with the same reply all later jobs that ask for the same. */
static void answer(struct http_worker *worker, size_t first, struct shared_load *load)
{
    const struct http_job asked = *worker->jobs[first];
    struct moments moments = {&load->profile, asked.before != NULL ? &asked.before->profile : NULL};
    struct reply *reply = load->error != NULL
                              ? reply_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, "%s", load->error)
                              : routes_answer(asked.route, moments);
    for (size_t i = first; i < QUEUE_MAX_JOBS; i++) {
        const struct http_job *job = worker->jobs[i];
        if (is_due(job, load) && job->route == asked.route && job->span == asked.span &&
            job->before == asked.before)
            finish(worker, i, reply_hold(reply));
    }
    reply_release(reply);
}

char *queue_load(const struct feed *feed, struct profile *profile)
{
    char *error = feed->load(feed, EVENTS_HEAP, profile);
    if (error == NULL && filter_knows_label(profile, MERGE_BASE_LABEL))
        return memory_copy_string("the source is a difference, which cannot be served");
    return error;
}

static void load_for_due_jobs(struct http_worker *worker, const struct feed *feed, uint64_t now,
                              bool is_cpu)
{
    struct shared_load *load = NEW(struct shared_load, 1);
    *load = (struct shared_load){.began = now, .is_cpu = is_cpu, .references = 1};
    bool any = false;
    for (size_t i = 0; i < QUEUE_MAX_JOBS; i++)
        any |= is_due(worker->jobs[i], load);
    if (any && !is_cpu)
        load->error = queue_load(feed, &load->profile);
    else if (any && (load->error = feed->load(feed, EVENTS_CPU, &load->profile)) == NULL)
        load->error = routes_prepare_cpu(&load->profile);
    for (size_t i = 0; i < QUEUE_MAX_JOBS; i++) {
        struct http_job *job = worker->jobs[i];
        if (!is_due(job, load))
            continue;
        if (load->error == NULL && job->span != 0 && job->before == NULL) {
            job->before = load;
            job->due = now + job->span;
            load->references++;
        } else {
            answer(worker, i, load);
        }
    }
    release(load);
}

void queue_work(struct http_queue *queue, const struct feed *feed)
{
    struct http_worker worker = {.queue = queue};
    for (uint64_t idle_until = 0;;) {
        uint32_t wakeups = queue->wakeups;
        take_arrivals(&worker);
        uint64_t due = drop_abandoned(&worker);
        due = MAX(due, idle_until);
        uint64_t now = os_now(CLOCK_MONOTONIC);
        if (now < due) {
            os_wait(&queue->wakeups, wakeups,
                    due == OS_FOREVER ? OS_FOREVER : MIN(due - now, HANG_UP_CHECK));
            continue;
        }
        load_for_due_jobs(&worker, feed, now, false);
        load_for_due_jobs(&worker, feed, now, true);
        uint64_t end = os_now(CLOCK_MONOTONIC);
        idle_until = end + IDLE_FACTOR * (end - now);
    }
}

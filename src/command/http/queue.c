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
    size_t place = QUEUE_MAX_JOBS;
    size_t differences = 0;
    for (size_t i = QUEUE_MAX_JOBS; i-- > 0;) {
        const struct http_job *other = queue->jobs[i];
        place = other == NULL ? i : place;
        differences += other != NULL && other->span != 0;
    }
    if (place == QUEUE_MAX_JOBS) {
        job->finish(job, reply_refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                                       "%d requests are waiting already", QUEUE_MAX_JOBS));
    } else if (job->span != 0 && differences == QUEUE_MAX_DIFFERENCES) {
        job->finish(job, reply_refusal(MHD_HTTP_TOO_MANY_REQUESTS,
                                       "%d requests with ?seconds are waiting already",
                                       QUEUE_MAX_DIFFERENCES));
    } else {
        job->due = os_now(CLOCK_MONOTONIC);
        queue->jobs[place] = job;
        queue->wakeups++;
        os_wake(&queue->wakeups);
    }
}

static void finish(struct http_queue *queue, size_t place, struct reply *reply)
{
    struct http_job *job = atomic_exchange(&queue->jobs[place], NULL);
    release(job->before);
    job->finish(job, reply);
}

/* Finishes the jobs whose clients have hung up. Returns when the first of the others is due. */
static uint64_t drop_abandoned(struct http_queue *queue)
{
    uint64_t due = OS_FOREVER;
    for (size_t i = 0; i < QUEUE_MAX_JOBS; i++) {
        const struct http_job *job = queue->jobs[i];
        if (job == NULL)
            continue;
        if (poll(&(struct pollfd){.fd = job->socket, .events = POLLRDHUP}, 1, 0) > 0)
            finish(queue, i, reply_refusal(MHD_HTTP_BAD_REQUEST, "the client hung up"));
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
static void answer(struct http_queue *queue, size_t first, struct shared_load *load)
{
    const struct http_job asked = *queue->jobs[first];
    struct moments moments = {&load->profile, asked.before != NULL ? &asked.before->profile : NULL};
    struct reply *reply = load->error != NULL
                              ? reply_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, "%s", load->error)
                              : routes_answer(asked.route, moments);
    for (size_t i = first; i < QUEUE_MAX_JOBS; i++) {
        const struct http_job *job = queue->jobs[i];
        if (is_due(job, load) && job->route == asked.route && job->span == asked.span &&
            job->before == asked.before) {
            reply->references++;
            finish(queue, i, reply);
        }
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

static void load_for_due_jobs(struct http_queue *queue, const struct feed *feed, uint64_t now,
                              bool is_cpu)
{
    struct shared_load *load = NEW(struct shared_load, 1);
    *load = (struct shared_load){.began = now, .is_cpu = is_cpu, .references = 1};
    bool is_loaded = false;
    for (size_t i = 0; i < QUEUE_MAX_JOBS; i++) {
        struct http_job *job = queue->jobs[i];
        if (!is_due(job, load))
            continue;
        if (!is_loaded && !is_cpu)
            load->error = queue_load(feed, &load->profile);
        else if (!is_loaded && (load->error = feed->load(feed, EVENTS_CPU, &load->profile)) == NULL)
            load->error = routes_prepare_cpu(&load->profile);
        is_loaded = true;
        if (load->error == NULL && job->span != 0 && job->before == NULL) {
            job->before = load;
            job->due = now + job->span;
            load->references++;
        } else {
            answer(queue, i, load);
        }
    }
    release(load);
}

void queue_work(struct http_queue *queue, const struct feed *feed)
{
    for (uint64_t idle_until = 0;;) {
        uint32_t wakeups = queue->wakeups;
        uint64_t due = drop_abandoned(queue);
        due = MAX(due, idle_until);
        uint64_t now = os_now(CLOCK_MONOTONIC);
        if (now < due) {
            os_wait(&queue->wakeups, wakeups,
                    due == OS_FOREVER ? OS_FOREVER : MIN(due - now, HANG_UP_CHECK));
            continue;
        }
        load_for_due_jobs(queue, feed, now, false);
        load_for_due_jobs(queue, feed, now, true);
        uint64_t end = os_now(CLOCK_MONOTONIC);
        idle_until = end + IDLE_FACTOR * (end - now);
    }
}

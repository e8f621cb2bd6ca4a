/* The requests that wait for a profile, and the one thread that loads for them.
 *
 * A job is answered by a load that began after it was added. Jobs that are due together share one
 * load. After each load the thread sleeps nine times as long as it worked, which keeps it to a
 * tenth of a CPU. */
#pragma once

#include "command/http/routes.h"
#include "command/source/feed.h"

enum { QUEUE_MAX_JOBS = 64, QUEUE_MAX_DIFFERENCES = 8 };

struct http_job {
    const struct route *route;
    uint64_t span; /* nanoseconds between the moments of a difference, or 0 */
    int socket;    /* if its peer hangs up, the job ends early */
    /* Called once, on any thread, after which the queue does not touch the job. */
    void (*finish)(struct http_job *job, struct reply *reply);

    /* Private to the queue. */
    uint64_t due;
    struct shared_load *before;
};

struct http_queue {
    /* Only queue_add fills a place, and only the loading thread empties one. */
    _Atomic(struct http_job *) jobs[QUEUE_MAX_JOBS];
    _Atomic uint32_t wakeups; /* the futex that the loading thread sleeps on */
};

/* Only the one thread that frees jobs may call it, as it reads those in the queue. It never blocks.
 * A full queue finishes the job at once with a refusal. */
void queue_add(struct http_queue *queue, struct http_job *job);

_Noreturn void queue_work(struct http_queue *queue, const struct feed *feed);

/* Loads a heap profile as the feed's `load` does, but refuses one that is a difference. */
char *queue_load(const struct feed *feed, struct profile *profile);

/* The requests that wait for a profile, and the one thread that loads for them.
 *
 * A job is answered by a load that began after it was added. Jobs that are due together share one
 * load, and each load is followed by a rest nine times as long as the work. */
#pragma once

#include "command/http/routes.h"
#include "command/source/feed.h"

enum { QUEUE_MOST_JOBS = 64, QUEUE_MOST_DIFFERENCES = 8 };

struct job {
    const struct route *route;
    uint64_t span; /* nanoseconds between the moments of a difference, or 0 */
    int socket;    /* if its peer hangs up, the job ends early */
    /* Called once, on any thread, after which the queue does not touch the job. */
    void (*finish)(struct job *job, struct reply *reply);

    /* The queue's own. */
    struct job *next;
    uint64_t due;
    struct load *before;
};

struct queue {
    _Atomic(struct job *) arrivals;
    _Atomic uint32_t bell; /* changes after each arrival */
    _Atomic unsigned jobs;
    _Atomic unsigned differences;
};

/* For one thread, which it never blocks. A full queue finishes the job at once with a refusal. */
void queue_add(struct queue *queue, struct job *job);

_Noreturn void queue_work(struct queue *queue, const struct feed *feed);

/* Loads as the queue does, which refuses what is not one moment. As for `struct feed`. */
char *queue_load(const struct feed *feed, struct profile *profile);

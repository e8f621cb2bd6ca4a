/* The dumper's small pool of worker threads. They start as they are needed. If none can be started,
 * as under a limit on tasks, jobs run on the caller's thread. For the loop thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <time.h>

enum { WORKERS_MAX = 4 };

struct job {
    STAILQ_ENTRY(job) link;
    void (*run)(struct job *job);
    _Atomic clockid_t
        clock; /* its worker's CPU clock, with the latest reading and when that moved */
    uint64_t cpu;
    uint64_t moved;
};

/* `wake_fd` is an eventfd, which is written when a job has finished. */
void workers_init(int wake_fd);

/* Whether a job would start at once. It starts a thread if that takes one. */
bool workers_have_room(void);

/* Call it only if there is room. The job is the worker's until workers_take_finished returns it. */
void workers_run(struct job *job);

/* Returns a finished job, or NULL. */
struct job *workers_take_finished(void);

/* Whether a job that has been given out has not run for seconds, as on a disk that hangs. Call it
 * several times a second. */
bool workers_job_is_stuck(struct job *job, uint64_t now);

#include "command/dumper/workers.h"

#include "command/dumper/mutex.h"
#include "command/util/threads.h"
#include "common/base/os.h"

/* A task that the host gives up is more likely wanted by the host again than by us. */
#define RETRY_DELAY (10 * SECOND)

#define STUCK_TIME (5 * SECOND)

STAILQ_HEAD(job_list, job);

/* MUTEX_WORKERS guards the two lists. */
static struct job_list waiting = STAILQ_HEAD_INITIALIZER(waiting);
static struct job_list finished = STAILQ_HEAD_INITIALIZER(finished);
static pthread_cond_t job_added = PTHREAD_COND_INITIALIZER;

static void (*notify_finished)(void);
static _Thread_local bool takes_next_job;
static unsigned threads;
static unsigned jobs; /* given out, and not yet taken back */
static uint64_t retry_due;

void workers_init(void (*notify)(void))
{
    notify_finished = notify;
}

static void add_to(struct job_list *list, struct job *job)
{
    MUTEX_GUARD(MUTEX_WORKERS);
    STAILQ_INSERT_TAIL(list, job, link);
}

static struct job *take_from(struct job_list *list, bool must_wait)
{
    MUTEX_GUARD(MUTEX_WORKERS);
    while (must_wait && STAILQ_EMPTY(list))
        mutex_wait(MUTEX_WORKERS, &job_added);
    struct job *job = STAILQ_FIRST(list);
    if (job != NULL)
        STAILQ_REMOVE_HEAD(list, link);
    return job;
}

static void finish(struct job *job)
{
    clockid_t clock;
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0)
        STORE(&job->clock, clock);
    job->run(job);
    add_to(&finished, job);
}

static void *work(void *unused)
{
    (void)unused;
    for (;;) {
        finish(take_from(&waiting, true));
        takes_next_job = true;
        notify_finished();
        takes_next_job = false;
    }
    return NULL;
}

bool workers_have_room(void)
{
    if (jobs >= threads && threads < WORKERS_MAX && os_now(CLOCK_MONOTONIC) >= retry_due) {
        if (threads_detach(work, NULL))
            threads++;
        else
            retry_due = os_now(CLOCK_MONOTONIC) + RETRY_DELAY;
    }
    return jobs < MAX(threads, 1U);
}

void workers_run(struct job *job)
{
    jobs++;
    STORE(&job->clock, CLOCK_MONOTONIC);
    job->moved = os_now(CLOCK_MONOTONIC);
    if (threads == 0) {
        finish(job);
        notify_finished();
        return;
    }
    add_to(&waiting, job);
    if (!takes_next_job)
        pthread_cond_signal(&job_added);
    takes_next_job = false;
}

struct job *workers_take_finished(void)
{
    struct job *job = take_from(&finished, false);
    jobs -= job != NULL;
    return job;
}

bool workers_job_is_stuck(struct job *job, uint64_t now)
{
    uint64_t cpu = os_now(LOAD(&job->clock));
    if (cpu != job->cpu)
        job->moved = now;
    job->cpu = cpu;
    return now > job->moved + STUCK_TIME;
}

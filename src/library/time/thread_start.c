#include "library/time/thread_start.h"

#include "library/record/host.h"
#include "library/time/cpu_timers.h"
#include "library/time/engine.h"

#include <pthread.h>
#include <threads.h>

enum { MOST_LAUNCHES = 1024 };

typedef void *thread_function(void *);

/* A thread that is starting. Not on the heap, as freeing it would give the thread an arena. */
struct launch {
    void *_Atomic function; /* NULL: free */
    void *argument;
};

static struct launch launches[MOST_LAUNCHES];

static struct {
    ENGINE_POINTER(pthread_create)
    ENGINE_POINTER(thrd_create)
} real;

static struct launch *prepare(void *function, void *argument)
{
    for (size_t i = 0; gate.queue_threads != NULL && function != NULL && i < MOST_LAUNCHES; i++) {
        void *none = NULL;
        if (LOAD(&launches[i].function) == NULL &&
            atomic_compare_exchange_strong(&launches[i].function, &none, function)) {
            launches[i].argument = argument;
            return &launches[i];
        }
    }
    return NULL;
}

static NOINLINE void *arrive(struct launch *launch, void **argument)
{
    void *function = LOAD(&launch->function);
    *argument = launch->argument;
    RELEASE(&launch->function, NULL);
    clocks_adopt_thread();
    /* Workers are often started with every signal blocked, to leave the host's own to one thread.
     */
    uint64_t ours = 1U << (SIGPROF - 1);
    if (clocks_are_running())
        OS_CALL(rt_sigprocmask, SIG_UNBLOCK, &ours, NULL, sizeof ours);
    return function;
}

static void *run_posix_thread(void *launch)
{
    void *argument;
    thread_function *function = (thread_function *)arrive(launch, &argument);
    return function(argument);
}

static int run_c_thread(void *launch)
{
    void *argument;
    thrd_start_t function = (thrd_start_t)arrive(launch, &argument);
    return function(argument);
}

static int cancel_if(int error, struct launch *launch)
{
    if (error != 0)
        RELEASE(&launch->function, NULL);
    return error;
}

static int hook_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                               thread_function *function, void *argument)
{
    struct launch *launch = prepare((void *)function, argument);
    return launch != NULL
               ? cancel_if(real.pthread_create(thread, attributes, run_posix_thread, launch),
                           launch)
               : real.pthread_create(thread, attributes, function, argument);
}

static int hook_thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
    struct launch *launch = prepare((void *)function, argument);
    return launch != NULL ? cancel_if(real.thrd_create(thread, run_c_thread, launch), launch)
                          : real.thrd_create(thread, function, argument);
}

void launches_hook(void)
{
    static const struct engine_hook hooks[] = {ENGINE_HOOK(pthread_create),
                                               ENGINE_HOOK(thrd_create)};
    engine_redirect(hooks, COUNT_OF(hooks));
}

#include "command/top/loader.h"

#include "common/base/os.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct loader {
    struct poller *poller;
    _Atomic uint32_t paused;
    _Atomic uint64_t busy_since;
    pthread_mutex_t lock; /* guards the two fields below */
    struct poller_state state;
    int event_fd; /* counts the loads that have not been collected */
};

static void *load_forever(void *argument)
{
    struct loader *loader = argument;
    for (;;) {
        poller_sleep(loader->poller);
        while (LOAD(&loader->paused))
            os_wait(&loader->paused, true, OS_FOREVER);
        STORE(&loader->busy_since, os_now(CLOCK_MONOTONIC));
        struct poller_state state = poller_load(loader->poller);
        STORE(&loader->busy_since, 0);
        pthread_mutex_lock(&loader->lock);
        poller_merge(&loader->state, &state);
        eventfd_write(loader->event_fd, 1);
        pthread_mutex_unlock(&loader->lock);
    }
    return NULL;
}

int loader_start(struct poller *poller, struct loader **result)
{
    int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0)
        return -errno;
    *result = NEW(struct loader, 1);
    **result =
        (struct loader){.poller = poller, .lock = PTHREAD_MUTEX_INITIALIZER, .event_fd = event_fd};
    pthread_t thread;
    uint64_t mask = os_block_signals();
    int error = pthread_create(&thread, NULL, load_forever, *result);
    os_restore_signals(mask);
    return -error;
}

int loader_descriptor(const struct loader *loader)
{
    return loader->event_fd;
}

bool loader_collect(struct loader *loader, struct poller_state *state)
{
    eventfd_t count;
    pthread_mutex_lock(&loader->lock);
    bool any = eventfd_read(loader->event_fd, &count) == 0;
    if (any)
        poller_merge(state, &loader->state);
    pthread_mutex_unlock(&loader->lock);
    return any;
}

void loader_pause(struct loader *loader, bool paused)
{
    STORE(&loader->paused, paused);
    os_wake(&loader->paused);
}

uint64_t loader_busy_time(struct loader *loader)
{
    uint64_t since = LOAD(&loader->busy_since);
    return since != 0 ? os_now(CLOCK_MONOTONIC) - since : 0;
}

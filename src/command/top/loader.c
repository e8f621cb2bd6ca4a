#include "command/top/loader.h"

#include "common/base/os.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct loader {
    struct watch *watch;
    _Atomic uint32_t paused;
    _Atomic uint64_t busy_since;
    pthread_mutex_t lock; /* for the two below */
    struct news news;
    int bell; /* an eventfd */
};

static void *load_forever(void *argument)
{
    struct loader *loader = argument;
    for (;;) {
        watch_rest(loader->watch);
        while (LOAD(&loader->paused))
            os_wait(&loader->paused, true, OS_FOREVER);
        STORE(&loader->busy_since, os_now(CLOCK_MONOTONIC));
        struct news news = watch_load(loader->watch);
        STORE(&loader->busy_since, 0);
        pthread_mutex_lock(&loader->lock);
        watch_merge_news(&loader->news, &news);
        eventfd_write(loader->bell, 1);
        pthread_mutex_unlock(&loader->lock);
    }
    return NULL;
}

int loader_start(struct watch *watch, struct loader **result)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return -errno;
    *result = NEW(struct loader, 1);
    **result = (struct loader){.watch = watch, .lock = PTHREAD_MUTEX_INITIALIZER, .bell = bell};
    pthread_t thread;
    uint64_t mask = os_block_signals();
    int error = pthread_create(&thread, NULL, load_forever, *result);
    os_restore_signals(mask);
    return -error;
}

int loader_descriptor(const struct loader *loader)
{
    return loader->bell;
}

bool loader_collect(struct loader *loader, struct news *news)
{
    eventfd_t rings;
    pthread_mutex_lock(&loader->lock);
    bool any = eventfd_read(loader->bell, &rings) == 0;
    if (any)
        watch_merge_news(news, &loader->news);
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

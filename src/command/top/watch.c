#include "command/top/watch.h"

#include "command/proc/process.h"
#include "common/base/options.h"
#include "common/base/os.h"
#include "common/base/values.h"

#include <poll.h>
#include <unistd.h>

enum { REST_PER_LOAD = 4, DYING_MILLISECONDS = 1000 };

void watch_merge_news(struct news *news, struct news *later)
{
    if (later->reading != NULL) {
        reading_free(news->reading);
        news->reading = later->reading;
    }
    free(news->fault);
    news->fault = later->fault;
    news->ended = later->ended;
    *later = (struct news){0};
}

static bool ends_within(const struct watch *watch, int milliseconds)
{
    struct pollfd process = {.fd = watch->process, .events = POLLIN};
    return watch->process >= 0 && poll(&process, 1, milliseconds) > 0;
}

static bool is_final(const struct profile *profile)
{
    const char *trigger = profile_find_comment(profile, "trigger");
    uint64_t index;
    return trigger != NULL &&
           values_choice(trigger, (const char *const[]){"exit", "ended", "recovered", NULL},
                         &index);
}

static struct news load(struct watch *watch)
{
    uint64_t began = os_now(CLOCK_MONOTONIC);
    struct profile profile = {0};
    struct news news = {.fault = watch->feed.load(&watch->feed, EVENTS_HEAP, &profile)};
    if (news.fault == NULL && profile_find_type(&profile, "inuse_space") < 0)
        news.fault = memory_copy_string("this is no heap profile: it has no type inuse_space");
    if (news.fault == NULL) {
        news.ended = is_final(&profile);
        news.reading = reading_make(&watch->meter, &profile);
    }
    profile_free(&profile);
    watch->took[1] = watch->took[0];
    watch->took[0] = os_now(CLOCK_MONOTONIC) - began;
    return news;
}

struct news watch_load(struct watch *watch)
{
    /* Its id may be another process's by now. */
    if (ends_within(watch, 0))
        return (struct news){.ended = true};
    struct news news = load(watch);
    /* A host stops answering a moment before it is gone. */
    if (news.fault != NULL && ends_within(watch, DYING_MILLISECONDS)) {
        free(news.fault);
        return (struct news){.ended = true};
    }
    return news;
}

struct news watch_begin(struct watch *watch, struct feed feed, const struct blame_options *blame,
                        uint64_t delay)
{
    *watch = (struct watch){.feed = feed, .meter.blame = blame, .delay = delay, .process = -1};
    pid_t pid;
    if (feed.count == 1 && process_parse_id(feed.sources[0], &pid) &&
        access(feed.sources[0], F_OK) != 0)
        watch->process = (int)OS_CALL(pidfd_open, pid, 0);
    return load(watch);
}

/* One slow load does not set the pace: it may be the first, or have been stopped by Ctrl-Z. */
void watch_rest(const struct watch *watch)
{
    uint64_t usual = MIN(watch->took[0], watch->took[1]);
    os_sleep(MAX(watch->delay, REST_PER_LOAD * usual));
}

#include "command/dumper/near_limit.h"

#include "command/dumper/host_table.h"
#include "command/proc/process.h"
#include "command/symbol/symbols.h"
#include "command/util/threads.h"
#include "common/base/values.h"

#include <string.h>

/* The next reading comes before a host that takes a byte each nanosecond could get to the mark. */
#define SHORTEST_PAUSE (20 * MILLISECOND)
#define PAUSE_ABOVE_MARK (100 * MILLISECOND)
#define LONGEST_PAUSE SECOND
#define FOLLOWING_PAUSE (60 * SECOND)

/* After an alarm, use must fall by a tenth of the mark, and a rest that doubles each time must
 * pass. */
#define FIRST_REST (SECOND / 2)
#define LONGEST_REST (600 * SECOND)
enum { BAND_STEPS = 10 };

struct watch {
    struct watch *next;
    struct cgroup cgroup;
    uint64_t share;
    bool is_chosen; /* by the option */
    struct pressure *members;
    struct cgroup_use use;
    bool sounded;
    uint64_t rest;
    uint64_t rested;
};

/* For the list and all that it leads to. No other lock is taken under it. */
static struct {
    pthread_mutex_t lock;
    struct watch *first;
} watches = {PTHREAD_MUTEX_INITIALIZER, NULL};

static void set_sounded(struct watch *watch, bool sounded)
{
    if (watch->sounded != sounded)
        symbols_spare_memory(sounded);
    watch->sounded = sounded;
}

static void sound(struct watch *watch, uint64_t now)
{
    set_sounded(watch, true);
    bool calm = watch->rest == 0 || now - watch->rested > LONGEST_REST;
    watch->rest = calm ? FIRST_REST : MIN(2 * watch->rest, LONGEST_REST);
    watch->rested = now + watch->rest;
    for (struct pressure *member = watch->members; member != NULL; member = member->next) {
        RELEASE(&member->alarm, true);
        ledger_wake_dumper(member->header);
    }
}

/* Returns the pause until the next reading. */
static uint64_t judge(struct watch *watch, struct cgroup_use use)
{
    watch->use = use;
    uint64_t mark = (uint64_t)((__uint128_t)use.limit * watch->share / VALUES_WHOLE);
    uint64_t now = os_now(CLOCK_MONOTONIC);
    if (use.limit == 0 || use.used < mark - mark / BAND_STEPS)
        set_sounded(watch, false);
    else if (use.used >= mark && !watch->sounded && now >= watch->rested)
        sound(watch, now);
    if (use.limit == 0)
        return LONGEST_PAUSE;
    return watch->sounded ? PAUSE_ABOVE_MARK
                          : MIN(MAX(mark - MIN(mark, use.used), SHORTEST_PAUSE), LONGEST_PAUSE);
}

static void tell_of_failure(const struct watch *watch)
{
    char *notice = memory_format("cannot read a memory limit in %s: near_limit needs a cgroup's "
                                 "memory.max and memory.current, or their version 1 forms",
                                 watch->cgroup.folder);
    host_table_tell(notice);
    free(notice);
}

static void discard(struct watch *watch)
{
    set_sounded(watch, false);
    free(watch->cgroup.folder);
    free(watch);
}

static void *keep_watch(void *argument)
{
    struct watch *watch = argument;
    for (bool first = true;; first = false) {
        struct cgroup_use use;
        bool read = cgroup_read(&watch->cgroup, &use);
        if (!read && first && watch->is_chosen)
            tell_of_failure(watch);
        pthread_mutex_lock(&watches.lock);
        if (watch->members == NULL)
            break;
        uint64_t pause = read                    ? judge(watch, use)
                         : watch->use.limit != 0 ? SHORTEST_PAUSE * BAND_STEPS
                                                 : LONGEST_PAUSE;
        pthread_mutex_unlock(&watches.lock);
        os_sleep(pause);
    }
    struct watch **link = &watches.first;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    pthread_mutex_unlock(&watches.lock);
    discard(watch);
    return NULL;
}

static struct watch *watch_for(struct cgroup cgroup, uint64_t share, bool is_chosen)
{
    struct watch *watch = watches.first;
    while (watch != NULL &&
           (watch->share != share || strcmp(watch->cgroup.folder, cgroup.folder) != 0))
        watch = watch->next;
    if (watch != NULL)
        return watch;
    watch = NEW(struct watch, 1);
    *watch = (struct watch){.next = watches.first,
                            .cgroup = {memory_copy_string(cgroup.folder), cgroup.top},
                            .share = share,
                            .is_chosen = is_chosen};
    if (threads_detach(keep_watch, watch))
        return watches.first = watch;
    discard(watch);
    return NULL;
}

static bool locate(struct cgroup *cgroup, pid_t pid, const char *folder)
{
    if (folder != NULL) {
        *cgroup = (struct cgroup){memory_copy_string(folder), strlen(folder)};
        return true;
    }
    FILE *memberships = process_open(pid, "cgroup");
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    bool found =
        memberships != NULL && mounts != NULL && cgroup_locate(cgroup, memberships, mounts);
    if (memberships != NULL)
        fclose(memberships);
    if (mounts != NULL)
        fclose(mounts);
    return found;
}

static void move_to(struct pressure *pressure, struct watch *watch)
{
    if (pressure->watch != NULL) {
        struct pressure **link = &pressure->watch->members;
        while (*link != pressure)
            link = &(*link)->next;
        *link = pressure->next;
    }
    pressure->watch = watch;
    if (watch != NULL) {
        pressure->next = watch->members;
        watch->members = pressure;
    }
}

void pressure_follow(struct pressure *pressure, struct ledger_header *header, pid_t pid,
                     const char *folder)
{
    uint64_t share = header->near_limit;
    pressure->due =
        share == 0 || folder != NULL ? OS_FOREVER : os_now(CLOCK_MONOTONIC) + FOLLOWING_PAUSE;
    struct cgroup cgroup;
    if (share == 0 || !locate(&cgroup, pid, folder))
        return;
    pthread_mutex_lock(&watches.lock);
    pressure->header = header;
    move_to(pressure, watch_for(cgroup, share, folder != NULL));
    pthread_mutex_unlock(&watches.lock);
    free(cgroup.folder);
}

void pressure_leave(struct pressure *pressure)
{
    pthread_mutex_lock(&watches.lock);
    move_to(pressure, NULL);
    pthread_mutex_unlock(&watches.lock);
}

struct cgroup_use pressure_use(const struct pressure *pressure)
{
    pthread_mutex_lock(&watches.lock);
    struct cgroup_use use = pressure->watch != NULL ? pressure->watch->use : (struct cgroup_use){0};
    pthread_mutex_unlock(&watches.lock);
    return use;
}

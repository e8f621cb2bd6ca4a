#include "command/dumper/near_limit.h"

#include "command/dumper/host_table.h"
#include "command/dumper/mutex.h"
#include "command/symbol/symbols.h"
#include "command/util/threads.h"
#include "common/base/assert.h"
#include "common/base/values.h"

#include <string.h>

#define MIN_POLL_DELAY (20 * MILLISECOND)
#define MAX_POLL_DELAY SECOND
#define POLL_DELAY_AFTER_FIRING (100 * MILLISECOND)
#define POLL_DELAY_AFTER_ERROR (200 * MILLISECOND)
#define REJOIN_INTERVAL (60 * SECOND)

/* The trigger fires again only once use has fallen a tenth below the threshold, and a cooldown has
 * passed that doubles each time. */
#define MIN_COOLDOWN (SECOND / 2)
#define MAX_COOLDOWN (600 * SECOND)
enum { HYSTERESIS_DIVISOR = 10 };

struct cgroup_monitor {
    LIST_ENTRY(cgroup_monitor) link;
    struct cgroup cgroup;
    uint64_t share;      /* the threshold, as a share of the limit: see values_share */
    bool is_from_option; /* the user has named the cgroup, and is told if it cannot be read */
    LIST_HEAD(, near_limit) hosts;
    struct cgroup_use use;
    bool has_fired;
    uint64_t cooldown;
    uint64_t cooldown_end;
};

/* MUTEX_CGROUP_MONITORS guards the list and every field that changes in its monitors. */
static LIST_HEAD(, cgroup_monitor) monitors;

/* While memory is short, the dumper loads no more debug information. */
static void set_fired(struct cgroup_monitor *monitor, bool has_fired)
{
    if (monitor->has_fired != has_fired)
        symbols_defer_dwarf(has_fired);
    monitor->has_fired = has_fired;
}

static void fire(struct cgroup_monitor *monitor, uint64_t now)
{
    set_fired(monitor, true);
    bool was_quiet = monitor->cooldown == 0 || now - monitor->cooldown_end > MAX_COOLDOWN;
    monitor->cooldown = was_quiet ? MIN_COOLDOWN : MIN(2 * monitor->cooldown, MAX_COOLDOWN);
    monitor->cooldown_end = now + monitor->cooldown;
    for (struct near_limit *at = LIST_FIRST(&monitor->hosts); at != NULL;
         at = LIST_NEXT(at, link)) {
        RELEASE(&at->fired, true);
        ledger_wake_dumper(at->header);
    }
}

/* Returns the delay until the next reading. */
static uint64_t handle_reading(struct cgroup_monitor *monitor, struct cgroup_use use)
{
    monitor->use = use;
    uint64_t threshold = (uint64_t)((__uint128_t)use.limit * monitor->share / VALUES_WHOLE);
    uint64_t now = os_now(CLOCK_MONOTONIC);
    if (use.limit == 0 || use.used < threshold - threshold / HYSTERESIS_DIVISOR)
        set_fired(monitor, false);
    else if (use.used >= threshold && !monitor->has_fired && now >= monitor->cooldown_end)
        fire(monitor, now);
    if (use.limit == 0)
        return MAX_POLL_DELAY;
    /* Read again before a host that takes a byte each nanosecond could reach the threshold. */
    uint64_t headroom = threshold - MIN(threshold, use.used);
    return monitor->has_fired ? POLL_DELAY_AFTER_FIRING
                              : MIN(MAX(headroom, MIN_POLL_DELAY), MAX_POLL_DELAY);
}

static void free_monitor(struct cgroup_monitor *monitor)
{
    ASSERT(LIST_EMPTY(&monitor->hosts));
    set_fired(monitor, false);
    free(monitor->cgroup.folder);
    free(monitor);
}

/* Returns the delay until the next reading; or 0 if no host is left, and it has left the list. */
static uint64_t poll_once(struct cgroup_monitor *monitor, bool is_first)
{
    struct cgroup_use use;
    bool read = cgroup_read(&monitor->cgroup, &use);
    if (!read && is_first && monitor->is_from_option)
        host_table_warn(NULL,
                        "cannot read a memory limit in %s: near_limit needs a cgroup's "
                        "memory.max and memory.current, or their version 1 forms",
                        monitor->cgroup.folder);
    MUTEX_GUARD(MUTEX_CGROUP_MONITORS);
    if (LIST_EMPTY(&monitor->hosts)) {
        LIST_REMOVE(monitor, link);
        return 0;
    }
    if (read)
        return handle_reading(monitor, use);
    return monitor->use.limit != 0 ? POLL_DELAY_AFTER_ERROR : MAX_POLL_DELAY;
}

static void *run_monitor(void *monitor)
{
    for (uint64_t delay = poll_once(monitor, true); delay != 0; delay = poll_once(monitor, false))
        os_sleep(delay);
    free_monitor(monitor);
    return NULL;
}

/* Returns NULL if it cannot start a thread. */
static struct cgroup_monitor *find_or_start(struct cgroup cgroup, uint64_t share,
                                            bool is_from_option)
{
    struct cgroup_monitor *monitor;
    for (monitor = LIST_FIRST(&monitors); monitor != NULL; monitor = LIST_NEXT(monitor, link))
        if (monitor->share == share && strcmp(monitor->cgroup.folder, cgroup.folder) == 0)
            return monitor;
    monitor = NEW(struct cgroup_monitor, 1);
    *monitor = (struct cgroup_monitor){.cgroup = {memory_copy_string(cgroup.folder), cgroup.top},
                                       .share = share,
                                       .is_from_option = is_from_option};
    if (!threads_detach(run_monitor, monitor)) {
        free_monitor(monitor);
        return NULL;
    }
    LIST_INSERT_HEAD(&monitors, monitor, link);
    return monitor;
}

static void set_monitor(struct near_limit *host, struct cgroup_monitor *monitor)
{
    ASSERT(mutex_is_held(MUTEX_CGROUP_MONITORS));
    if (host->monitor != NULL)
        LIST_REMOVE(host, link);
    host->monitor = monitor;
    if (monitor != NULL)
        LIST_INSERT_HEAD(&monitor->hosts, host, link);
}

void near_limit_join(struct near_limit *host, struct ledger_header *header, pid_t pid,
                     const char *folder)
{
    uint64_t share = header->near_limit;
    host->due =
        share == 0 || folder != NULL ? OS_FOREVER : os_now(CLOCK_MONOTONIC) + REJOIN_INTERVAL;
    struct cgroup cgroup;
    if (share == 0 || (folder == NULL && !cgroup_of_process(&cgroup, pid)))
        return;
    if (folder != NULL)
        cgroup = (struct cgroup){memory_copy_string(folder), strlen(folder)};
    MUTEX_GUARD(MUTEX_CGROUP_MONITORS);
    host->header = header;
    set_monitor(host, find_or_start(cgroup, share, folder != NULL));
    free(cgroup.folder);
}

void near_limit_leave(struct near_limit *host)
{
    MUTEX_GUARD(MUTEX_CGROUP_MONITORS);
    set_monitor(host, NULL);
}

struct cgroup_use near_limit_use(const struct near_limit *host)
{
    MUTEX_GUARD(MUTEX_CGROUP_MONITORS);
    return host->monitor != NULL ? host->monitor->use : (struct cgroup_use){0};
}

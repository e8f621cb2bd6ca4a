#include "command/dumper/near_limit.h"

#include "command/dumper/host_table.h"
#include "command/dumper/mutex.h"
#include "command/symbol/symbols.h"
#include "command/util/memory.h"
#include "common/base/assert.h"
#include "common/base/values.h"

#include <string.h>
#include <sys/queue.h>

#define MIN_POLL_DELAY (20 * MILLISECOND)
#define MAX_POLL_DELAY SECOND
#define POLL_DELAY_AFTER_FIRING (100 * MILLISECOND)
#define POLL_DELAY_AFTER_ERROR (200 * MILLISECOND)
#define REJOIN_INTERVAL (60 * SECOND)

/* Most processes are gone before their cgroup could matter, so it is not looked up at once. */
#define JOIN_DELAY (10 * MILLISECOND)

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
    size_t hosts;
    uint64_t due; /* 0 before the first reading */
    uint64_t fired_at;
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
    monitor->fired_at = now;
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
    LIST_REMOVE(monitor, link);
    set_fired(monitor, false);
    free(monitor->cgroup.folder);
    free(monitor);
}

static void read_cgroup(struct cgroup_monitor *monitor, uint64_t now)
{
    struct cgroup_use use;
    bool read = cgroup_read(&monitor->cgroup, &use);
    if (!read && monitor->due == 0 && monitor->is_from_option)
        host_table_warn(NULL,
                        "cannot read a memory limit in %s: near_limit needs a cgroup's "
                        "memory.max and memory.current, or their version 1 forms",
                        monitor->cgroup.folder);
    monitor->due = now + (read                      ? handle_reading(monitor, use)
                          : monitor->use.limit != 0 ? POLL_DELAY_AFTER_ERROR
                                                    : MAX_POLL_DELAY);
}

uint64_t near_limit_poll(bool *fired)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    uint64_t due = OS_FOREVER;
    MUTEX_GUARD(MUTEX_CGROUP_MONITORS);
    for (struct cgroup_monitor *next, *at = LIST_FIRST(&monitors); at != NULL; at = next) {
        next = LIST_NEXT(at, link);
        if (at->hosts == 0) {
            free_monitor(at);
            continue;
        }
        uint64_t fired_before = at->fired_at;
        if (now >= at->due)
            read_cgroup(at, now);
        *fired |= at->fired_at != fired_before;
        due = MIN(due, at->due);
    }
    return due;
}

static struct cgroup_monitor *find_or_add(struct cgroup cgroup, uint64_t share, bool is_from_option)
{
    struct cgroup_monitor *monitor;
    for (monitor = LIST_FIRST(&monitors); monitor != NULL; monitor = LIST_NEXT(monitor, link))
        if (monitor->share == share && strcmp(monitor->cgroup.folder, cgroup.folder) == 0)
            return monitor;
    monitor = NEW(struct cgroup_monitor, 1);
    *monitor = (struct cgroup_monitor){.cgroup = {memory_copy_string(cgroup.folder), cgroup.top},
                                       .share = share,
                                       .is_from_option = is_from_option};
    LIST_INSERT_HEAD(&monitors, monitor, link);
    return monitor;
}

static void set_monitor(struct near_limit *host, struct cgroup_monitor *monitor)
{
    ASSERT(mutex_is_held(MUTEX_CGROUP_MONITORS));
    if (host->monitor != NULL)
        host->monitor->hosts--;
    host->monitor = monitor;
    if (monitor != NULL)
        monitor->hosts++;
}

void near_limit_init(struct near_limit *host)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    *host = (struct near_limit){.due = now + JOIN_DELAY, .answered = now};
}

bool near_limit_has_fired(struct near_limit *host)
{
    MUTEX_GUARD(MUTEX_CGROUP_MONITORS);
    if (host->monitor == NULL || host->monitor->fired_at <= host->answered)
        return false;
    host->answered = host->monitor->fired_at;
    return true;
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
    set_monitor(host, find_or_add(cgroup, share, folder != NULL));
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

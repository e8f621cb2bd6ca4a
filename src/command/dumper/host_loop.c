#include "command/dumper/host_loop.h"

#include "command/dumper/host_session.h"
#include "command/dumper/http_child.h"
#include "command/dumper/ledger_file.h"
#include "command/dumper/mutex.h"
#include "command/snapshot/host_facts.h"
#include "common/ledger/file_length.h"

#include <sys/eventfd.h>

/* New frames are symbolized ahead of the dump that will need them. The delay between looks doubles
 * while none come, and past the maximum the thread no longer wakes for this. */
#define MIN_SYMBOLIZE_DELAY (10 * MILLISECOND)
#define MAX_SYMBOLIZE_DELAY (2 * SECOND)

/* Most processes are gone before their cgroup could matter, so it is not looked up at once. */
#define CGROUP_DELAY (10 * MILLISECOND)

/* Saving the history to a ledger file takes at most one part in this many of a core. */
enum { JOURNAL_DELAY_PER_COST = 200 };
#define MIN_JOURNAL_DELAY (250 * MILLISECOND)

/* Times are on the monotonic clock. */
struct host_schedule {
    uint32_t signals; /* these two are the header's counters, as of their latest dump */
    uint32_t growths;
    uint64_t interval;
    uint64_t interval_due;
    uint64_t journal_due;
    uint64_t symbolize_delay;
    bool checked_for_hidden_heap;
};

static bool has_changed(_Atomic uint32_t *counter, uint32_t *seen)
{
    uint32_t before = *seen;
    *seen = ACQUIRE(counter);
    return *seen != before;
}

/* One dump answers all the firings of its trigger that came before it began. */
static void dump_if_triggered(struct host_session *host, struct host_schedule *schedule)
{
    if (has_changed(&host->header->signals, &schedule->signals))
        host_session_dump(host, TRIGGER_SIGNAL);
    /* This fires for all the hosts of a cgroup at once, when there is little memory to dump in. */
    if (atomic_exchange(&host->near_limit.fired, false)) {
        MUTEX_GUARD(MUTEX_NEAR_LIMIT_DUMP);
        host_session_dump(host, TRIGGER_NEAR_LIMIT);
    }
    if (has_changed(&host->header->growths, &schedule->growths))
        host_session_dump(host, TRIGGER_GROWTH);
}

static void open_modules(struct host_session *host, struct host_schedule *schedule)
{
    struct host_code *code = &host->model.code;
    if (reader_refresh(host->model.reader) != 0)
        return;
    host_code_open_modules(code);
    if (schedule->checked_for_hidden_heap || host_code_program(code) == NULL)
        return;
    schedule->checked_for_hidden_heap = true;
    AUTO_FREE char *hidden = host->header->forked ? NULL : host_facts_hidden_heap(code);
    if (hidden != NULL && !atomic_exchange(&host->config->warned_of_hidden_heap, true))
        host_table_warn(&host->entry, "%s", hidden);
}

/* It stops early if the header's `wake` word moves, as there is then more urgent work. */
static void symbolize_new_frames(struct host_session *host, struct host_schedule *schedule,
                                 uint32_t wake)
{
    bool any = host_times_name_frames(&host->model.times);
    while (ACQUIRE(&host->header->wake) == wake && host_code_name_next_frame(&host->model.code))
        any = true;
    schedule->symbolize_delay = any || ACQUIRE(&host->header->wake) != wake
                                    ? MIN_SYMBOLIZE_DELAY
                                    : 2 * MIN(schedule->symbolize_delay, MAX_SYMBOLIZE_DELAY);
}

static void record_history(struct host_session *host, struct host_schedule *schedule, uint64_t now)
{
    history_observe(&host->model.history, host->model.reader);
    host_times_observe(&host->model.times, host->model.reader);
    resident_observe(&host->model.resident, host->model.reader, host->model.pid);
    if (host->ledger_path == NULL || now < schedule->journal_due)
        return;
    uint64_t start = os_now(CLOCK_THREAD_CPUTIME_ID);
    history_save(&host->model.history);
    uint64_t cost = os_now(CLOCK_THREAD_CPUTIME_ID) - start;
    schedule->journal_due = now + MAX(MIN_JOURNAL_DELAY, JOURNAL_DELAY_PER_COST * cost);
}

static void run_timers(struct host_session *host, struct host_schedule *schedule)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    if (schedule->interval != 0 && now >= schedule->interval_due) {
        host_session_dump(host, TRIGGER_INTERVAL);
        uint64_t late = os_now(CLOCK_MONOTONIC) - schedule->interval_due;
        schedule->interval_due += (late / schedule->interval + 1) * schedule->interval;
    }
    if (now >= host->near_limit.due)
        near_limit_join(&host->near_limit, host->header, host->model.pid, host->config->cgroup);
    if (now >= host->model.history.ages.due)
        ages_start_epoch(&host->model.history.ages, host->header);
    if (now >= host->model.history.due)
        record_history(host, schedule, now);
}

/* The main thread sends heartbeats only while some host thread is awake. */
static void count_as_awake(struct tree_config *config)
{
    if (atomic_fetch_add(&config->awake_threads, 1) == 0)
        eventfd_write(config->wake_fd, 1);
}

static void sleep_until_needed(struct host_session *host, const struct host_schedule *schedule,
                               uint32_t wake)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    uint64_t delay = schedule->symbolize_delay;
    uint64_t until = delay <= MAX_SYMBOLIZE_DELAY ? now + delay : OS_FOREVER;
    if (!LOAD(&host->header->dormant)) {
        until = MIN(until, MIN(host->model.history.due, host->near_limit.due));
        until = schedule->interval != 0 ? MIN(until, schedule->interval_due) : until;
        until = MIN(until, host->model.history.ages.due);
    }
    atomic_fetch_sub(&host->config->awake_threads, 1);
    os_wait(&host->header->wake, wake, until == OS_FOREVER ? until : until - MIN(now, until));
    count_as_awake(host->config);
}

static bool is_exiting_or_gone(struct host_session *host)
{
    return ACQUIRE(&host->header->state) == HOST_EXITING || ACQUIRE(&host->liveness.host_is_gone);
}

static void loop(struct host_session *host)
{
    struct ledger_header *header = host->header;
    uint64_t interval = UNTRUSTED(header->interval);
    struct host_schedule schedule = {.interval = MIN(interval, (uint64_t)INT64_MAX),
                                     .symbolize_delay = MIN_SYMBOLIZE_DELAY};
    schedule.interval_due = os_now(CLOCK_MONOTONIC) + schedule.interval;
    for (bool was_dormant = false;;) {
        uint32_t wake = ACQUIRE(&header->wake);
        /* This is read before the triggers, so that none that fired before the exit is missed. */
        bool is_last_pass = is_exiting_or_gone(host);
        STORE(&header->seen, os_now(CLOCK_REALTIME));
        file_length_keep_ahead(header, host->model.reader->fd);
        open_modules(host, &schedule);
        dump_if_triggered(host, &schedule);
        if (is_last_pass)
            return;
        if (is_exiting_or_gone(host))
            continue;
        if (was_dormant)
            schedule.interval_due = os_now(CLOCK_MONOTONIC) + schedule.interval;
        was_dormant = LOAD(&header->dormant);
        if (!was_dormant)
            run_timers(host, &schedule);
        struct host_request *request = host_table_take_request(&host->entry);
        if (request != NULL) {
            host_session_answer(host, request);
        } else {
            symbolize_new_frames(host, &schedule, wake);
            sleep_until_needed(host, &schedule, wake);
        }
    }
}

bool host_loop_run(struct tree_config *config, struct reader *reader, pid_t pid)
{
    struct ledger_header *header = reader->view.header;
    AUTO_FREE char *ledger_path = ledger_file_path_in(reader->fd, config->ledger_folder);
    struct host_session host = {.config = config, .header = header, .ledger_path = ledger_path};
    bool is_file = ledger_path != NULL;
    if ((is_file && !ledger_file_lock(reader->fd)) || reader_refresh(reader) != 0 ||
        liveness_begin(&host.liveness, header, reader->fd) != 0) {
        liveness_refuse(header);
        return false;
    }
    host_table_add(&host.entry, header, pid);
    count_as_awake(config);
    host_model_init(&host.model, reader, pid, true);
    profile_files_init(&host.files, config->folder, reader, pid, is_file);
    host.near_limit.due = os_now(CLOCK_MONOTONIC) + CGROUP_DELAY;
    http_child_add_host(config);
    loop(&host);
    host_table_close(&host.entry);
    uint32_t state = ACQUIRE(&header->state);
    http_child_remove_host(config, state == HOST_EXECUTING);

    struct profile_set set = {0};
    if (host_session_dump_final(&host, state, &set) && is_file)
        ledger_file_remove(reader->fd, ledger_path);
    near_limit_leave(&host.near_limit);
    atomic_fetch_sub(&config->awake_threads, 1);
    liveness_end(&host.liveness);
    host_table_remove(&host.entry);
    profile_set_free(&set);
    host_session_forget_exec(&host);
    profile_files_free(&host.files);
    host_model_free(&host.model);
    return state == HOST_EXECUTING;
}

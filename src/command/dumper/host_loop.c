#include "command/dumper/host_loop.h"

#include "command/dumper/host_requests.h"
#include "command/dumper/http_child.h"
#include "command/dumper/ledger_file_lock.h"
#include "command/snapshot/comments.h"

#include <string.h>

/* While new frames keep coming, they are named ahead of the dump that will need them. */
#define FIRST_PAUSE (10 * MILLISECOND)
#define LAST_PAUSE (2 * SECOND)

#define JOURNAL_PAUSE (250 * MILLISECOND)
enum { PAUSE_PER_COST = 200 };

/* A program that uses less before it executes another is only a launcher. */
#define LAUNCHER_SPACE MIB
#define LAUNCHER_CPU (100 * MILLISECOND)

/* Times are on the monotonic clock. */
struct duties {
    uint32_t signals;
    uint32_t growths;
    uint64_t interval;
    uint64_t next_interval;
    uint64_t next_journal;
    uint64_t pause;
    bool program_examined;
};

/* Frees the fault, and returns whether there was none. */
static bool report(struct host_session *host, char *fault)
{
    bool told = atomic_exchange(&host->config->told_of_failure, fault != NULL);
    if (fault != NULL && !told)
        liveness_tell(host->header, fault);
    bool fine = fault == NULL;
    free(fault);
    return fine;
}

static void dump_numbered(struct host_session *host, const char *trigger, enum series_kind kind)
{
    struct profile_set set;
    report(host, host_session_dump(host, (struct occasion){.trigger = trigger}, kind, &set));
    profile_set_free(&set);
}

/* All the hosts of a cgroup are asked at once, when there is little memory to do it in. */
static void dump_near_limit(struct host_session *host)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    dump_numbered(host, "near_limit", SERIES_ALARM);
    pthread_mutex_unlock(&turn);
}

static bool is_over(struct host_session *host)
{
    return ACQUIRE(&host->header->state) == HOST_EXITING || ACQUIRE(&host->liveness.host_ended);
}

/* One dump answers all that came before it began. */
static bool take_count(_Atomic uint32_t *count, uint32_t *answered)
{
    uint32_t before = *answered;
    *answered = ACQUIRE(count);
    return *answered != before;
}

static void examine_program(struct host_session *host)
{
    char *hidden = host->header->forked ? NULL : comments_hidden_heap(&host->model.code);
    if (hidden != NULL && !atomic_exchange(&host->config->told_of_hidden_heap, true))
        liveness_tell(host->header, hidden);
    free(hidden);
}

static void open_modules(struct host_session *host, struct duties *duties)
{
    struct host_code *code = &host->model.code;
    if (reader_refresh(host->model.reader) != 0)
        return;
    host_code_open_modules(code);
    if (!duties->program_examined && host_code_program(code) != NULL) {
        duties->program_examined = true;
        examine_program(host);
    }
}

static void name_frames(struct host_session *host, struct duties *duties, uint32_t wake)
{
    bool any = time_totals_name_frames(&host->model.times);
    while (ACQUIRE(&host->header->wake) == wake && host_code_name_next_frame(&host->model.code))
        any = true;
    bool interrupted = ACQUIRE(&host->header->wake) != wake;
    duties->pause = any || interrupted ? FIRST_PAUSE : MIN(2 * duties->pause, 2 * LAST_PAUSE);
}

static void observe(struct host_session *host, struct duties *duties, uint64_t now)
{
    history_observe(&host->model.history, host->model.reader);
    time_totals_observe(&host->model.times, host->model.reader);
    resident_observe(&host->model.resident, host->model.reader, host->model.pid);
    if (!host->series.has_file || now < duties->next_journal)
        return;
    uint64_t start = os_now(CLOCK_THREAD_CPUTIME_ID);
    struct journal journal = {0};
    history_save(&host->model.history, &journal);
    journal_write(&journal, host->model.reader->fd, host->model.reader->file_size);
    journal_free(&journal);
    duties->next_journal =
        now + MAX(JOURNAL_PAUSE, PAUSE_PER_COST * (os_now(CLOCK_THREAD_CPUTIME_ID) - start));
}

static void do_timed_duties(struct host_session *host, struct duties *duties)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    if (duties->interval != 0 && now >= duties->next_interval) {
        dump_numbered(host, "interval", SERIES_ROUTINE);
        uint64_t late = os_now(CLOCK_MONOTONIC) - duties->next_interval;
        duties->next_interval += (late / duties->interval + 1) * duties->interval;
    }
    if (now >= host->pressure.due)
        pressure_follow(&host->pressure, host->header, host->model.pid, host->config->cgroup);
    if (now >= host->model.history.ages.due)
        ages_tick(&host->model.history.ages, host->header);
    if (now >= host->model.history.due)
        observe(host, duties, now);
}

static void become_busy(struct tree_config *config)
{
    if (atomic_fetch_add(&config->busy, 1) == 0)
        config->on_busy();
}

static void sleep_until_needed(struct host_session *host, const struct duties *duties,
                               uint32_t wake)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    uint64_t until = duties->pause <= LAST_PAUSE ? now + duties->pause : OS_FOREVER;
    if (!LOAD(&host->header->dormant)) {
        until = MIN(until, MIN(host->model.history.due, host->pressure.due));
        until = duties->interval != 0 ? MIN(until, duties->next_interval) : until;
        until = MIN(until, host->model.history.ages.due);
    }
    atomic_fetch_sub(&host->config->busy, 1);
    os_wait(&host->header->wake, wake, until == OS_FOREVER ? until : until - MIN(now, until));
    become_busy(host->config);
}

static void serve_until_over(struct host_session *host)
{
    struct ledger_header *header = host->header;
    uint64_t interval = UNTRUSTED(header->interval);
    struct duties duties = {.interval = MIN(interval, (uint64_t)INT64_MAX), .pause = FIRST_PAUSE};
    duties.next_interval = os_now(CLOCK_MONOTONIC) + duties.interval;
    for (bool was_dormant = false;;) {
        uint32_t wake = ACQUIRE(&header->wake);
        bool over = is_over(host);
        STORE(&header->seen, os_now(CLOCK_REALTIME));
        open_modules(host, &duties);
        if (take_count(&header->signals, &duties.signals))
            dump_numbered(host, "signal", SERIES_REQUESTED);
        if (atomic_exchange(&host->pressure.alarm, false))
            dump_near_limit(host);
        if (take_count(&header->growths, &duties.growths))
            dump_numbered(host, "growth", SERIES_ROUTINE);
        if (over)
            return;
        if (is_over(host))
            continue;
        if (was_dormant)
            duties.next_interval = os_now(CLOCK_MONOTONIC) + duties.interval;
        was_dormant = LOAD(&header->dormant);
        if (!was_dormant)
            do_timed_duties(host, &duties);
        struct job *job = host_table_next_job(&host->entry);
        if (job != NULL) {
            host_requests_run(host, job);
        } else {
            name_frames(host, &duties, wake);
            sleep_until_needed(host, &duties, wake);
        }
    }
}

static bool is_launcher(struct host_session *host)
{
    const struct reader *reader = host->model.reader;
    uint64_t space = 0;
    for (uint32_t index = 1; index < reader->counts[LEDGER_SITES]; index++) {
        const struct ledger_site *site = ledger_record(&reader->view, LEDGER_SITES, index);
        space += site->kind == SITE_HEAP ? LOAD(&site->space) : 0;
    }
    return host->series.count == 0 && time_totals_cpu(&host->model.times) < LAUNCHER_CPU &&
           (host->header->forked || space < LAUNCHER_SPACE);
}

/* Of all the empty profiles in a tree, only the first program's is a surprise. */
static void tell_of_emptiness(struct host_session *host)
{
    char *hidden = comments_hidden_heap(&host->model.code);
    if (host->header->is_root && hidden == NULL)
        liveness_tell(host->header, COMMENTS_NOTHING_SEEN);
    free(hidden);
}

/* Returns whether the ledger is needed no more. */
static bool dump_final(struct host_session *host, uint32_t state, struct profile_set *set)
{
    if (LOAD(&host->header->dormant) || (state == HOST_EXECUTING && is_launcher(host)))
        return true;
    struct occasion occasion = {.trigger = state == HOST_EXITING ? "exit" : "ended",
                                .scan = host->header->scan ? SCAN_AT_EXIT : SCAN_NOT};
    if (!report(host, host_session_dump(host, occasion, SERIES_FINAL, set)))
        return false;
    if (!(set->events & EVENTS_HEAP))
        return true;
    const struct profile *profile = profile_set_get(set, EVENTS_HEAP);
    const char *scan = profile_find_comment(profile, "scan");
    if (state == HOST_EXITING && scan != NULL && strcmp(scan, "done") != 0 &&
        !atomic_exchange(&host->config->told_of_refusal, true)) {
        char *notice = memory_format("the scan at exit was %s", scan);
        liveness_tell(host->header, notice);
        free(notice);
    }
    if (comments_saw_nothing(profile, host->header))
        tell_of_emptiness(host);
    return true;
}

bool serve_host(struct tree_config *config, struct reader *reader, pid_t pid)
{
    struct ledger_header *header = reader->view.header;
    struct host_session host = {.config = config, .header = header};
    host.file = ledger_file_path_in(reader->fd, config->ledger_folder);
    bool has_file = host.file != NULL;
    if ((has_file && !ledger_file_lock(reader->fd)) || reader_refresh(reader) != 0 ||
        liveness_begin(&host.liveness, header, reader->fd) != 0) {
        liveness_refuse(header);
        free(host.file);
        return false;
    }
    host_model_init(&host.model, reader, pid, true);
    profile_files_init(&host.series, config->folder, reader, pid);
    host.series.has_file = has_file;
    /* Most processes are gone before their cgroup could matter. */
    host.pressure.due = os_now(CLOCK_MONOTONIC) + FIRST_PAUSE;
    become_busy(config);
    host_table_join(&host.entry, header, pid);
    http_child_attach(config);
    serve_until_over(&host);
    host_table_close(&host.entry);
    uint32_t state = ACQUIRE(&header->state);
    http_child_detach(config, state == HOST_EXECUTING);

    struct profile_set set = {0};
    if (dump_final(&host, state, &set) && has_file)
        ledger_file_remove(reader->fd, host.file);
    pressure_leave(&host.pressure);
    atomic_fetch_sub(&config->busy, 1);
    liveness_end(&host.liveness);
    host_table_leave(&host.entry);
    profile_set_free(&set);
    profile_files_free(&host.series);
    host_model_free(&host.model);
    free(host.file);
    return state == HOST_EXECUTING;
}

#include "dumper/serve.h"

#include "dumper/comments.h"
#include "dumper/custody.h"
#include "dumper/jobs.h"
#include "dumper/web.h"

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
static bool report(struct served *host, char *fault)
{
    bool told = atomic_exchange(&host->service->told_of_failure, fault != NULL);
    if (fault != NULL && !told)
        presence_tell(host->header, fault);
    bool fine = fault == NULL;
    free(fault);
    return fine;
}

static void dump_numbered(struct served *host, const char *trigger, enum series_kind kind)
{
    struct bundle bundle;
    report(host, served_dump(host, (struct occasion){.trigger = trigger}, kind, &bundle));
    bundle_free(&bundle);
}

/* All the hosts of a cgroup are asked at once, when there is little memory to do it in. */
static void dump_near_limit(struct served *host)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    dump_numbered(host, "near_limit", SERIES_ALARM);
    pthread_mutex_unlock(&turn);
}

static bool is_over(struct served *host)
{
    return ACQUIRE(&host->header->state) == HOST_EXITING || ACQUIRE(&host->presence.host_ended);
}

/* One dump answers all that came before it began. */
static bool take_count(_Atomic uint32_t *count, uint32_t *answered)
{
    uint32_t before = *answered;
    *answered = ACQUIRE(count);
    return *answered != before;
}

static void examine_program(struct served *host)
{
    char *hidden = host->header->forked ? NULL : comments_hidden_heap(&host->subject.code);
    if (hidden != NULL && !atomic_exchange(&host->service->told_of_hidden_heap, true))
        presence_tell(host->header, hidden);
    free(hidden);
}

static void open_modules(struct served *host, struct duties *duties)
{
    struct code *code = &host->subject.code;
    if (reader_refresh(host->subject.reader) != 0)
        return;
    code_open_modules(code);
    if (!duties->program_examined && code_program(code) != NULL) {
        duties->program_examined = true;
        examine_program(host);
    }
}

static void name_frames(struct served *host, struct duties *duties, uint32_t wake)
{
    bool any = times_name_frames(&host->subject.times);
    while (ACQUIRE(&host->header->wake) == wake && code_name_next_frame(&host->subject.code))
        any = true;
    bool interrupted = ACQUIRE(&host->header->wake) != wake;
    duties->pause = any || interrupted ? FIRST_PAUSE : MIN(2 * duties->pause, 2 * LAST_PAUSE);
}

static void observe(struct served *host, struct duties *duties, uint64_t now)
{
    history_observe(&host->subject.history, host->subject.reader);
    times_observe(&host->subject.times, host->subject.reader);
    resident_observe(&host->subject.resident, host->subject.reader, host->subject.pid);
    if (!host->series.has_file || now < duties->next_journal)
        return;
    uint64_t start = os_now(CLOCK_THREAD_CPUTIME_ID);
    struct journal journal = {0};
    history_save(&host->subject.history, &journal);
    journal_write(&journal, host->subject.reader->fd, host->subject.reader->file_size);
    journal_free(&journal);
    duties->next_journal =
        now + MAX(JOURNAL_PAUSE, PAUSE_PER_COST * (os_now(CLOCK_THREAD_CPUTIME_ID) - start));
}

static void do_timed_duties(struct served *host, struct duties *duties)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    if (duties->interval != 0 && now >= duties->next_interval) {
        dump_numbered(host, "interval", SERIES_ROUTINE);
        uint64_t late = os_now(CLOCK_MONOTONIC) - duties->next_interval;
        duties->next_interval += (late / duties->interval + 1) * duties->interval;
    }
    if (now >= host->pressure.due)
        pressure_follow(&host->pressure, host->header, host->subject.pid, host->service->cgroup);
    if (now >= host->subject.history.ages.due)
        ages_tick(&host->subject.history.ages, host->header);
    if (now >= host->subject.history.due)
        observe(host, duties, now);
}

static void become_busy(struct service *service)
{
    if (atomic_fetch_add(&service->busy, 1) == 0)
        service->on_busy();
}

static void sleep_until_needed(struct served *host, const struct duties *duties, uint32_t wake)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    uint64_t until = duties->pause <= LAST_PAUSE ? now + duties->pause : OS_FOREVER;
    if (!LOAD(&host->header->dormant)) {
        until = MIN(until, MIN(host->subject.history.due, host->pressure.due));
        until = duties->interval != 0 ? MIN(until, duties->next_interval) : until;
        until = MIN(until, host->subject.history.ages.due);
    }
    atomic_fetch_sub(&host->service->busy, 1);
    os_wait(&host->header->wake, wake, until == OS_FOREVER ? until : until - MIN(now, until));
    become_busy(host->service);
}

static void serve_until_over(struct served *host)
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
        struct job *job = roster_next_job(&host->entry);
        if (job != NULL) {
            jobs_run(host, job);
        } else {
            name_frames(host, &duties, wake);
            sleep_until_needed(host, &duties, wake);
        }
    }
}

static bool is_launcher(struct served *host)
{
    const struct reader *reader = host->subject.reader;
    uint64_t space = 0;
    for (uint32_t index = 1; index < reader->counts[LEDGER_SITES]; index++) {
        const struct ledger_site *site = ledger_record(&reader->view, LEDGER_SITES, index);
        space += site->kind == SITE_HEAP ? LOAD(&site->space) : 0;
    }
    return host->series.count == 0 && times_cpu(&host->subject.times) < LAUNCHER_CPU &&
           (host->header->forked || space < LAUNCHER_SPACE);
}

/* Of all the empty profiles in a tree, only the first program's is a surprise. */
static void tell_of_emptiness(struct served *host)
{
    char *hidden = comments_hidden_heap(&host->subject.code);
    if (host->header->is_root && hidden == NULL)
        presence_tell(host->header, COMMENTS_NOTHING_SEEN);
    free(hidden);
}

/* Returns whether the ledger is needed no more. */
static bool dump_final(struct served *host, uint32_t state, struct bundle *bundle)
{
    if (LOAD(&host->header->dormant) || (state == HOST_EXECUTING && is_launcher(host)))
        return true;
    struct occasion occasion = {.trigger = state == HOST_EXITING ? "exit" : "ended",
                                .scan = host->header->scan ? SCAN_AT_EXIT : SCAN_NOT};
    if (!report(host, served_dump(host, occasion, SERIES_FINAL, bundle)))
        return false;
    if (!(bundle->events & EVENTS_HEAP))
        return true;
    const struct profile *profile = bundle_profile(bundle, EVENTS_HEAP);
    const char *scan = profile_find_comment(profile, "scan");
    if (state == HOST_EXITING && scan != NULL && strcmp(scan, "done") != 0 &&
        !atomic_exchange(&host->service->told_of_refusal, true)) {
        char *notice = memory_format("the scan at exit was %s", scan);
        presence_tell(host->header, notice);
        free(notice);
    }
    if (comments_saw_nothing(profile, host->header))
        tell_of_emptiness(host);
    return true;
}

bool serve_host(struct service *service, struct reader *reader, pid_t pid)
{
    struct ledger_header *header = reader->view.header;
    struct served host = {.service = service, .header = header};
    host.file = custody_path_in(reader->fd, service->ledger_folder);
    bool has_file = host.file != NULL;
    if ((has_file && !custody_take(reader->fd)) || reader_refresh(reader) != 0 ||
        presence_begin(&host.presence, header, reader->fd) != 0) {
        presence_refuse(header);
        free(host.file);
        return false;
    }
    subject_init(&host.subject, reader, pid, true);
    series_init(&host.series, service->folder, reader, pid);
    host.series.has_file = has_file;
    /* Most processes are gone before their cgroup could matter. */
    host.pressure.due = os_now(CLOCK_MONOTONIC) + FIRST_PAUSE;
    become_busy(service);
    roster_join(&host.entry, header, pid);
    web_attach(service);
    serve_until_over(&host);
    roster_close(&host.entry);
    uint32_t state = ACQUIRE(&header->state);
    web_detach(service, state == HOST_EXECUTING);

    struct bundle bundle = {0};
    if (dump_final(&host, state, &bundle) && has_file)
        custody_remove(reader->fd, host.file);
    pressure_leave(&host.pressure);
    atomic_fetch_sub(&service->busy, 1);
    presence_end(&host.presence);
    roster_leave(&host.entry);
    bundle_free(&bundle);
    series_free(&host.series);
    subject_free(&host.subject);
    free(host.file);
    return state == HOST_EXECUTING;
}

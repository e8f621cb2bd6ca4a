#include "dumper/serve.h"

#include "base/os.h"
#include "dumper/comments.h"
#include "dumper/history.h"
#include "dumper/presence.h"
#include "dumper/series.h"
#include "dumper/snapshot.h"

#include <inttypes.h>

/* While new frames keep coming, they are named ahead of the dump that will need them. */
#define FIRST_PAUSE (10 * MILLISECOND)
#define LAST_PAUSE (2 * SECOND)

/* A program that allocates less before it executes another is only a launcher. */
#define LAUNCHER_SPACE MIB

struct served {
    struct service *service;
    struct reader *reader;
    struct ledger_header *header;
    struct presence presence;
    struct code code;
    struct series series;
    struct history history;
    uint32_t signals;
    uint64_t interval;
    uint64_t next_interval;
    uint64_t pause;
    bool program_examined;
};

static void report(struct served *host, int error, const char *path)
{
    if (error == 0) {
        STORE(&host->service->told_of_failure, false);
    } else if (!atomic_exchange(&host->service->told_of_failure, true)) {
        char *notice = memory_format("cannot write %s", path != NULL ? path : "a profile");
        char *cause = memory_format(": %s", os_error_text(error));
        presence_tell(&host->presence, notice, cause);
        free(notice);
        free(cause);
    }
}

/* Of all the empty profiles in a tree, only the first program's is a surprise. */
static void tell_of_emptiness(struct served *host)
{
    char *hidden = comments_hidden_heap(&host->code);
    if (host->header->is_root && hidden == NULL)
        presence_tell(&host->presence, COMMENTS_NOTHING_SEEN, "");
    free(hidden);
}

/* The caller frees the profile, which takes a while that a waiting host need not spend. */
static void dump(struct served *host, struct profile *profile, const char *trigger, bool final)
{
    profile_init(profile);
    char *path = NULL;
    int error = snapshot_take(host->reader, &host->code, profile);
    if (error == 0) {
        history_add_to(&host->history, profile);
        comments_add(profile, &host->code, trigger, !ACQUIRE(&host->presence.host_ended));
        profile_comment(profile, "#tree: %" PRIx64, host->service->tree);
        error = series_write(&host->series, profile, final, &path);
    }
    /* A thread may have been renamed behind our back. */
    atomic_fetch_add(&host->header->attention, 1);
    report(host, error, path);
    if (error == 0 && final && comments_saw_nothing(profile, host->header))
        tell_of_emptiness(host);
    free(path);
}

static void dump_numbered(struct served *host, const char *trigger)
{
    struct profile profile;
    dump(host, &profile, trigger, false);
    profile_free(&profile);
}

static bool is_over(struct served *host)
{
    return ACQUIRE(&host->header->state) == HOST_EXITING || ACQUIRE(&host->presence.host_ended);
}

static bool is_asked(struct served *host)
{
    return ACQUIRE(&host->header->signals) != host->signals;
}

static void examine_program(struct served *host)
{
    host->program_examined = true;
    char *hidden = host->header->forked ? NULL : comments_hidden_heap(&host->code);
    if (hidden != NULL && !atomic_exchange(&host->service->told_of_hidden_heap, true))
        presence_tell(&host->presence, hidden, "");
    free(hidden);
}

static void look_ahead(struct served *host)
{
    if (reader_refresh(host->reader) != 0)
        return;
    code_open_modules(&host->code);
    if (!host->program_examined && code_program(&host->code) != NULL)
        examine_program(host);
    bool any = false;
    while (!is_asked(host) && !is_over(host) && code_name_next_frame(&host->code))
        any = true;
    host->pause = any ? FIRST_PAUSE : MIN(2 * host->pause, 2 * LAST_PAUSE);
}

static void become_busy(struct service *service)
{
    if (atomic_fetch_add(&service->busy, 1) == 0)
        service->on_busy();
}

static void sleep_until_needed(struct served *host, uint32_t wake, uint64_t now)
{
    uint64_t time = host->pause <= LAST_PAUSE ? host->pause : OS_FOREVER;
    if (host->interval != 0)
        time = MIN(time, host->next_interval - MIN(now, host->next_interval));
    if (!host->header->dormant)
        time = MIN(time, host->history.due - MIN(now, host->history.due));
    atomic_fetch_sub(&host->service->busy, 1);
    os_wait(&host->header->wake, wake, time);
    become_busy(host->service);
}

static void serve_until_over(struct served *host)
{
    for (;;) {
        uint32_t wake = ACQUIRE(&host->header->wake);
        look_ahead(host);
        bool over = is_over(host);
        uint64_t now = os_now(CLOCK_MONOTONIC);
        /* One dump answers all the signals that came before it began. */
        if (is_asked(host)) {
            host->signals = ACQUIRE(&host->header->signals);
            dump_numbered(host, "signal");
            if (!over)
                continue;
        }
        if (over)
            return;
        if (host->interval != 0 && now >= host->next_interval) {
            dump_numbered(host, "interval");
            uint64_t late = os_now(CLOCK_MONOTONIC) - host->next_interval;
            host->next_interval += (late / host->interval + 1) * host->interval;
        } else if (now >= host->history.due && !host->header->dormant) {
            history_observe(&host->history, host->reader);
        } else {
            sleep_until_needed(host, wake, now);
        }
    }
}

static bool is_launcher(struct served *host)
{
    uint64_t space = 0;
    for (uint32_t index = 1; index < host->reader->counts[LEDGER_SITES]; index++) {
        const struct ledger_site *site = ledger_record(&host->reader->view, LEDGER_SITES, index);
        space += LOAD(&site->space);
    }
    return host->series.count == 0 && (host->header->forked || space < LAUNCHER_SPACE);
}

bool serve_host(struct service *service, struct reader *reader, pid_t pid)
{
    struct ledger_header *header = reader->view.header;
    struct served host = {
        .service = service,
        .reader = reader,
        .header = header,
        .code = {.reader = reader, .pid = pid},
        .interval = header->dormant ? 0 : MIN(UNTRUSTED(header->interval), (uint64_t)INT64_MAX),
        .pause = FIRST_PAUSE,
    };
    if (reader_refresh(reader) != 0 || presence_begin(&host.presence, header, reader->fd) != 0) {
        presence_refuse(header);
        return false;
    }
    char name[LEDGER_LONGEST_TEXT + 1];
    series_init(&host.series, service->folder, reader_text(reader, header->name, name), pid);
    host.next_interval = os_now(CLOCK_MONOTONIC) + host.interval;
    host.history.code = &host.code;
    host.history.due = os_now(CLOCK_MONOTONIC) + FIRST_PAUSE;
    become_busy(service);
    serve_until_over(&host);

    struct profile profile = {0};
    uint32_t state = ACQUIRE(&header->state);
    if (!header->dormant &&
        (state != HOST_EXECUTING || (reader_refresh(reader) == 0 && !is_launcher(&host))))
        dump(&host, &profile, state == HOST_EXITING ? "exit" : "ended", true);
    atomic_fetch_sub(&service->busy, 1);
    presence_end(&host.presence);
    profile_free(&profile);
    history_free(&host.history);
    code_free(&host.code);
    return state == HOST_EXECUTING;
}

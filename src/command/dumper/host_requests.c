#include "command/dumper/host_requests.h"

#include "command/snapshot/time_profile.h"
#include "common/base/assert.h"
#include "common/ledger/recording.h"

#include <string.h>
#include <unistd.h>

static uint64_t ledger_size(const struct ledger_header *header)
{
    uint64_t size = LEDGER_HEADER_SIZE;
    for (unsigned table = 0; table < LEDGER_TABLES; table++)
        size += LOAD(&header->tables[table].ready) * ledger_record_size(table);
    return size;
}

static void add_status(const struct host_session *host, struct profile *profile)
{
    const struct ledger_header *header = host->header;
    facts_add(profile, FACT_STATE, "%s",
              LOAD(&header->dormant)  ? "dormant"
              : LOAD(&header->paused) ? "stopped"
                                      : "recording");
    facts_add_number(profile, FACT_DUMPER, (uint64_t)getpid());
    facts_add(profile, FACT_FOLDER, "%s", host->config->folder);
    facts_add_number(profile, FACT_DUMPS, host->files.count);
    if (host->files.latest != NULL)
        facts_add(profile, FACT_LATEST, "%s", host->files.latest);
    facts_add_number(profile, FACT_LEDGER, ledger_size(header));
    if (host->ledger_path != NULL)
        facts_add(profile, FACT_LEDGER_FILE, "%s", host->ledger_path);
    char settings[LEDGER_MAX_TEXT + 1];
    reader_text(host->model.reader, header->settings, settings);
    for (char *rest = settings, *entry; (entry = strsep(&rest, "\n")) != NULL && rest != NULL;)
        facts_add(profile, FACT_SETTING, "%s", entry);
}

static char *fetch(struct host_session *host, struct snapshot_request snapshot, unsigned event,
                   struct profile *profile)
{
    struct profile_set set;
    char *error = host_session_profiles(host, snapshot, event, &set);
    *profile = *profile_set_get(&set, event);
    return error;
}

static char *fetch_status(struct host_session *host, struct snapshot_request snapshot,
                          struct profile *profile)
{
    char *error = fetch(host, snapshot, EVENTS_HEAP, profile);
    profile_drop_stacks(profile);
    add_status(host, profile);
    if (host->model.times.collector != NULL) {
        struct time_record record;
        time_totals_copy(&host->model.times, host->model.reader, &record);
        time_profile_add_losses(profile, &host->model, &record);
        time_totals_free_record(&record);
    }
    return error;
}

/* Returns NULL, or an error message. */
static char *execute(struct host_session *host, struct host_request *request)
{
    uint64_t flags = request->message.flags;
    struct snapshot_request snapshot = {.trigger = TRIGGER_REQUEST,
                                        .scan = flags & CONTROL_SCAN ? SCAN_NOW : SCAN_NONE};
    if (snapshot.scan == SCAN_NOW && !(host->header->events & EVENTS_HEAP))
        return memory_copy_string("cannot scan it: HEAPLEDGER_EVENTS lacks heap");
    unsigned wanted = (unsigned)(flags >> CONTROL_EVENTS_SHIFT);
    struct profile_set set;
    char *error = NULL;
    switch (request->message.verb) {
    case CONTROL_FETCH:
        return fetch(host, snapshot, options_choose_event(host_session_events(host), wanted),
                     &request->profile);
    case CONTROL_STATUS:
        return fetch_status(host, snapshot, &request->profile);
    case CONTROL_DUMP:
        error = host_session_dump(host, snapshot, &set);
        profile_set_free(&set);
        request->text = error == NULL ? memory_copy_string(host->files.latest) : NULL;
        break;
    case CONTROL_START:
        recording_start(host->header);
        break;
    case CONTROL_STOP:
        recording_stop(host->header);
        break;
    default:
        ASSERT(request->message.verb == CONTROL_RESUME);
        recording_resume(host->header);
    }
    return error;
}

void host_requests_run(struct host_session *host, struct host_request *request)
{
    char *error = execute(host, request);
    if (error != NULL)
        request->text = error;
    host_table_finish(request, error == NULL ? CONTROL_DONE : CONTROL_FAILED);
}

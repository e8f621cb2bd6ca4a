#include "command/dumper/host_requests.h"

#include "command/snapshot/time_profile.h"
#include "common/ledger/recording.h"

#include <inttypes.h>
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
    profile_comment(profile, "#state: %s",
                    LOAD(&header->dormant)  ? "dormant"
                    : LOAD(&header->paused) ? "stopped"
                                            : "recording");
    profile_comment(profile, "#dumper: %d", getpid());
    profile_comment(profile, "#folder: %s", host->config->folder);
    profile_comment(profile, "#dumps: %u", host->series.count);
    if (host->series.latest != NULL)
        profile_comment(profile, "#latest: %s", host->series.latest);
    profile_comment(profile, "#ledger: %" PRIu64, ledger_size(header));
    if (host->file != NULL)
        profile_comment(profile, "#ledger_file: %s", host->file);
    char settings[LEDGER_LONGEST_TEXT + 1];
    reader_text(host->model.reader, header->settings, settings);
    for (char *rest = settings, *entry; (entry = strsep(&rest, "\n")) != NULL && rest != NULL;)
        profile_comment(profile, "#setting: %s", entry);
}

static char *fetch(struct host_session *host, struct occasion occasion, unsigned event,
                   struct profile *profile)
{
    struct profile_set set;
    char *fault = host_session_profiles(host, occasion, event, &set);
    *profile = *profile_set_get(&set, event);
    return fault;
}

static void add_time_status(struct host_model *model, struct profile *profile)
{
    struct time_record record;
    time_totals_copy(&model->times, model->reader, &record);
    time_profile_add_losses(profile, model, &record);
    time_totals_free_record(&record);
}

static char *obey(struct host_session *host, struct job *job)
{
    struct occasion occasion = {.trigger = "request",
                                .scan = job->request.flags & CONTROL_SCAN ? SCAN_NOW : SCAN_NOT};
    if (occasion.scan == SCAN_NOW && !(host->header->events & EVENTS_HEAP))
        return memory_copy_string("cannot scan it: HEAPLEDGER_EVENTS lacks heap");
    struct profile_set set;
    char *fault = NULL;
    switch (job->request.verb) {
    case CONTROL_FETCH:
        return fetch(host, occasion,
                     options_choose_event(host_session_events(host),
                                          (unsigned)(job->request.flags >> CONTROL_EVENTS_SHIFT)),
                     &job->profile);
    case CONTROL_STATUS:
        fault = fetch(host, occasion, EVENTS_HEAP, &job->profile);
        profile_drop_stacks(&job->profile);
        add_status(host, &job->profile);
        if (host->model.times.collector != NULL)
            add_time_status(&host->model, &job->profile);
        break;
    case CONTROL_DUMP:
        fault = host_session_dump(host, occasion, SERIES_REQUESTED, &set);
        profile_set_free(&set);
        job->text = fault == NULL ? memory_copy_string(host->series.latest) : NULL;
        break;
    case CONTROL_START:
        recording_start(host->header);
        break;
    case CONTROL_STOP:
        recording_stop(host->header);
        break;
    default:
        recording_resume(host->header);
    }
    return fault;
}

void host_requests_run(struct host_session *host, struct job *job)
{
    char *fault = obey(host, job);
    job->outcome = fault == NULL ? CONTROL_DONE : CONTROL_FAILED;
    if (fault != NULL)
        job->text = fault;
    host_table_finish(job);
}

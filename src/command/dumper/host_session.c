#include "command/dumper/host_session.h"

#include "command/snapshot/time_profile.h"
#include "common/protocol/tree.h"

#include <inttypes.h>
#include <string.h>

unsigned host_session_events(const struct host_session *host)
{
    unsigned events =
        (unsigned)host->header->events &
        (host->model.times.collector != NULL ? EVENTS_HEAP | EVENTS_OF_TIME : EVENTS_HEAP);
    return events != 0 ? events : EVENTS_HEAP;
}

static char *add_heap(struct host_session *host, struct occasion occasion, struct profile *profile)
{
    char *fault = host_model_profile(&host->model, occasion, profile);
    struct cgroup_use use = pressure_use(&host->pressure);
    if (use.limit != 0)
        profile_comment(profile, "%scgroup: %" PRIu64 " of %" PRIu64 " bytes in use, without cache",
                        strcmp(occasion.trigger, "near_limit") == 0 ? "" : "#", use.used,
                        use.limit);
    if ((host->header->events & EVENTS_OF_TIME) && host->model.times.collector == NULL)
        profile_comment(profile,
                        "warning: there are no time profiles, as their queue could not be set up");
    return fault;
}

static void add_times(struct host_session *host, struct occasion occasion, struct profile_set *set)
{
    struct host_model *model = &host->model;
    struct time_record record;
    model->reader->round = ACQUIRE(&host->header->round);
    history_follow_round(&model->history);
    reader_refresh(model->reader);
    time_totals_copy(&model->times, model->reader, &record);
    reader_refresh(model->reader);
    for (unsigned event = EVENTS_CPU; event <= EVENTS_LOCK; event *= 2) {
        if (set->events & event) {
            time_profile_make(model, &record, event, occasion, profile_set_get(set, event));
            host_model_apply_roots(model, profile_set_get(set, event));
        }
    }
    time_totals_free_record(&record);
}

char *host_session_profiles(struct host_session *host, struct occasion occasion, unsigned events,
                            struct profile_set *set)
{
    *set = (struct profile_set){.events = events};
    occasion.alive = !ACQUIRE(&host->liveness.host_ended);
    /* First, so that the wait for the heap's profile is in no sample. */
    if (events & EVENTS_OF_TIME)
        add_times(host, occasion, set);
    char *fault =
        events & EVENTS_HEAP ? add_heap(host, occasion, profile_set_get(set, EVENTS_HEAP)) : NULL;
    for (unsigned event = 1; event <= events; event *= 2)
        if (events & event)
            profile_comment(profile_set_get(set, event), "#tree: %" PRIx64,
                            tree_id(host->config->secret));
    /* A thread may have been renamed behind our back. */
    atomic_fetch_add(&host->header->attention, 1);
    return fault;
}

char *host_session_dump(struct host_session *host, struct occasion occasion, enum series_kind kind,
                        struct profile_set *set)
{
    char *fault = host_session_profiles(host, occasion, host_session_events(host), set);
    if (fault == NULL)
        fault = profile_files_write(&host->series, set, kind);
    STORE(&host->header->repeat, host->series.repeat);
    return fault;
}

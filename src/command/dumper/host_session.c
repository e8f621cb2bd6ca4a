#include "command/dumper/host_session.h"

#include "command/dumper/notice.h"
#include "command/snapshot/heap_profile.h"
#include "command/snapshot/time_profile.h"
#include "common/protocol/tree.h"

#include <inttypes.h>

unsigned host_session_events(const struct host_session *host)
{
    unsigned events =
        (unsigned)host->header->events &
        (host->model.times.collector != NULL ? EVENTS_HEAP | EVENTS_OF_TIME : EVENTS_HEAP);
    return events != 0 ? events : EVENTS_HEAP;
}

static char *add_heap(struct host_session *host, struct snapshot_request snapshot,
                      struct profile *profile)
{
    char *error = heap_profile_make(&host->model, snapshot, profile);
    struct cgroup_use use = near_limit_use(&host->near_limit);
    if (use.limit != 0)
        facts_add_cgroup(profile, use.used, use.limit);
    if ((host->header->events & EVENTS_OF_TIME) && host->model.times.collector == NULL)
        facts_add(profile, FACT_WARNING,
                  "there are no time profiles, as their queue could not be set up");
    return error;
}

static void add_times(struct host_session *host, struct snapshot_request snapshot,
                      struct profile_set *set)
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
            time_profile_make(model, &record, event, snapshot, profile_set_get(set, event));
            host_model_apply_roots(model, profile_set_get(set, event));
        }
    }
    time_totals_free_record(&record);
}

char *host_session_profiles(struct host_session *host, struct snapshot_request snapshot,
                            unsigned events, struct profile_set *set)
{
    *set = (struct profile_set){.events = events};
    snapshot.alive = !ACQUIRE(&host->liveness.host_is_gone);
    /* Time profiles come first, so that they do not count the making of the heap profile. */
    if (events & EVENTS_OF_TIME)
        add_times(host, snapshot, set);
    char *error =
        events & EVENTS_HEAP ? add_heap(host, snapshot, profile_set_get(set, EVENTS_HEAP)) : NULL;
    for (unsigned event = 1; event <= events; event *= 2)
        if (events & event)
            facts_add(profile_set_get(set, event), FACT_TREE, "%" PRIx64,
                      tree_id(host->config->secret));
    /* Have the host's threads read their names again, as one can be renamed without a hook. */
    atomic_fetch_add(&host->header->refresh_count, 1);
    return error;
}

char *host_session_dump(struct host_session *host, struct snapshot_request snapshot,
                        struct profile_set *set)
{
    char *error = host_session_profiles(host, snapshot, host_session_events(host), set);
    if (error == NULL)
        error = profile_files_write(&host->files, set, snapshot.trigger);
    STORE(&host->header->repeat, host->files.repeat);
    return error;
}

bool host_session_warn_of(struct host_session *host, char *error)
{
    bool failed = error != NULL;
    if (!atomic_exchange(&host->config->warned_of_dump_error, failed) && failed)
        notice_post(host->header, error);
    free(error);
    return !failed;
}

#include "dumper/served.h"

#include "base/tree.h"
#include "dumper/time_profile.h"

#include <inttypes.h>
#include <string.h>

unsigned served_events(const struct served *host)
{
    unsigned events =
        (unsigned)host->header->events &
        (host->subject.times.timekeeper != NULL ? EVENTS_HEAP | EVENTS_OF_TIME : EVENTS_HEAP);
    return events != 0 ? events : EVENTS_HEAP;
}

static char *add_heap(struct served *host, struct occasion occasion, struct profile *profile)
{
    char *fault = subject_profile(&host->subject, occasion, profile);
    struct cgroup_use use = pressure_use(&host->pressure);
    if (use.limit != 0)
        profile_comment(profile, "%scgroup: %" PRIu64 " of %" PRIu64 " bytes in use, without cache",
                        strcmp(occasion.trigger, "near_limit") == 0 ? "" : "#", use.used,
                        use.limit);
    if ((host->header->events & EVENTS_OF_TIME) && host->subject.times.timekeeper == NULL)
        profile_comment(profile,
                        "warning: there are no time profiles, as their queue could not be set up");
    return fault;
}

static void add_times(struct served *host, struct occasion occasion, struct bundle *bundle)
{
    struct subject *subject = &host->subject;
    struct time_record record;
    subject->reader->round = ACQUIRE(&host->header->round);
    history_follow_round(&subject->history);
    reader_refresh(subject->reader);
    times_copy(&subject->times, subject->reader, &record);
    reader_refresh(subject->reader);
    for (unsigned event = EVENTS_CPU; event <= EVENTS_LOCK; event *= 2) {
        if (bundle->events & event) {
            time_profile_make(subject, &record, event, occasion, bundle_profile(bundle, event));
            subject_apply_roots(subject, bundle_profile(bundle, event));
        }
    }
    times_free_record(&record);
}

char *served_profiles(struct served *host, struct occasion occasion, unsigned events,
                      struct bundle *bundle)
{
    *bundle = (struct bundle){.events = events};
    occasion.alive = !ACQUIRE(&host->presence.host_ended);
    /* First, so that the wait for the heap's profile is in no sample. */
    if (events & EVENTS_OF_TIME)
        add_times(host, occasion, bundle);
    char *fault =
        events & EVENTS_HEAP ? add_heap(host, occasion, bundle_profile(bundle, EVENTS_HEAP)) : NULL;
    for (unsigned event = 1; event <= events; event *= 2)
        if (events & event)
            profile_comment(bundle_profile(bundle, event), "#tree: %" PRIx64,
                            tree_id(host->service->secret));
    /* A thread may have been renamed behind our back. */
    atomic_fetch_add(&host->header->attention, 1);
    return fault;
}

char *served_dump(struct served *host, struct occasion occasion, enum series_kind kind,
                  struct bundle *bundle)
{
    char *fault = served_profiles(host, occasion, served_events(host), bundle);
    if (fault == NULL)
        fault = series_write(&host->series, bundle, kind);
    STORE(&host->header->repeat, host->series.repeat);
    return fault;
}

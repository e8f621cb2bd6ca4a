#include "dumper/served.h"

#include "base/tree.h"

#include <inttypes.h>
#include <string.h>

char *served_profile(struct served *host, struct occasion occasion, struct profile *profile)
{
    occasion.alive = !ACQUIRE(&host->presence.host_ended);
    char *fault = subject_profile(&host->subject, occasion, profile);
    if (fault != NULL)
        return fault;
    profile_comment(profile, "#tree: %" PRIx64, tree_id(host->service->secret));
    struct cgroup_use use = pressure_use(&host->pressure);
    if (use.limit != 0)
        profile_comment(profile, "%scgroup: %" PRIu64 " of %" PRIu64 " bytes in use, without cache",
                        strcmp(occasion.trigger, "near_limit") == 0 ? "" : "#", use.used,
                        use.limit);
    /* A thread may have been renamed behind our back. */
    atomic_fetch_add(&host->header->attention, 1);
    return NULL;
}

char *served_dump(struct served *host, struct occasion occasion, enum series_kind kind,
                  struct profile *profile)
{
    char *fault = served_profile(host, occasion, profile);
    if (fault == NULL)
        fault = series_write(&host->series, profile, kind);
    STORE(&host->header->repeat, host->series.repeat);
    return fault;
}

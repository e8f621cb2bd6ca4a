#include "command/dumper/final_dump.h"

#include "command/dumper/notice.h"

/* A process that uses less than this before it executes another program is only a launcher, such as
 * a shell's forked child, and gets no profile. */
#define LAUNCHER_MAX_BYTES MIB
#define LAUNCHER_MAX_CPU (100 * MILLISECOND)

static bool is_launcher(struct host_session *host)
{
    const struct reader *reader = host->model.reader;
    uint64_t bytes = 0;
    for (uint32_t index = 1; index < reader->counts[LEDGER_SITES]; index++) {
        const struct ledger_site *site = ledger_record(&reader->view, LEDGER_SITES, index);
        bytes += site->kind == SITE_HEAP ? LOAD(&site->space) : 0;
    }
    return host->files.count == 0 && time_totals_cpu(&host->model.times) < LAUNCHER_MAX_CPU &&
           (host->header->forked || bytes < LAUNCHER_MAX_BYTES);
}

bool final_dump_write(struct host_session *host, uint32_t state, struct profile_set *set)
{
    if (LOAD(&host->header->dormant) || (state == HOST_EXECUTING && is_launcher(host)))
        return true;
    struct snapshot_request snapshot = {.trigger =
                                            state == HOST_EXITING ? TRIGGER_EXIT : TRIGGER_ENDED,
                                        .scan = host->header->scan ? SCAN_AT_EXIT : SCAN_NONE};
    if (!host_session_warn_of(host, host_session_dump(host, snapshot, set)))
        return false;
    const struct profile *profile = profile_set_get(set, EVENTS_HEAP);
    const char *refusal = facts_text(profile, FACT_SCAN_REFUSED);
    if (state == HOST_EXITING && refusal != NULL &&
        !atomic_exchange(&host->config->warned_of_refused_scan, true)) {
        char *notice = memory_format("the scan at exit was %s", refusal);
        notice_post(host->header, notice);
        free(notice);
    }
    /* Many small programs allocate nothing, so only the first of a tree is worth a warning. */
    if (host->header->is_root && facts_has(profile, FACT_NOTHING_SEEN))
        notice_post(host->header, FACTS_NOTHING_SEEN);
    return true;
}

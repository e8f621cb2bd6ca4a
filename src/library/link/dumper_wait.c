#include "library/link/dumper_wait.h"

#include "library/host/ledger.h"
#include "library/host/settings.h"
#include "library/host/warn.h"
#include "library/libc/signals.h"
#include "library/link/handover.h"

#include <linux/futex.h>

#define MAX_SILENCE (5 * SECOND)
#define MAX_WAIT (120 * SECOND)
#define CHECK_INTERVAL (SECOND / 2)

bool dumper_has_died(struct ledger_header *header)
{
    bool died = ACQUIRE(&header->dumper) & FUTEX_OWNER_DIED;
    if (died)
        WARN_ONCE(WARNING_DUMPER, "the dumper process has died or failed, so no more profiles of ",
                  settings->name, " will be written",
                  host_ledger()->is_file ? "; once it has ended, run heapledger recover" : "");
    return died;
}

void dumper_wait_for_profile(struct ledger_header *header)
{
    uint64_t start = os_now(CLOCK_MONOTONIC);
    uint64_t heard = start;
    uint32_t heartbeat = LOAD(&header->heartbeat);
    for (uint64_t now = start; now - heard < MAX_SILENCE && now - start < MAX_WAIT;) {
        /* The kernel wakes us at the dumper's death only if this bit is set. */
        uint32_t word = atomic_fetch_or(&header->dumper, FUTEX_WAITERS) | FUTEX_WAITERS;
        if ((word & FUTEX_TID_MASK) == DUMPER_FINISHED || dumper_has_died(header))
            return;
        os_wait(&header->dumper, word, CHECK_INTERVAL);
        now = os_now(CLOCK_MONOTONIC);
        /* The user wants the process gone. The dumper will finish the profile without it. */
        if (now - start >= CHECK_INTERVAL &&
            (signals_pending() & (SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGTERM))))
            return;
        if (now - start >= CHECK_INTERVAL && LOAD(&header->dumper) == word &&
            handover_finds_no_dumper())
            atomic_compare_exchange_strong(&header->dumper, &word, FUTEX_OWNER_DIED);
        if (LOAD(&header->heartbeat) != heartbeat)
            heard = now;
        heartbeat = LOAD(&header->heartbeat);
    }
    WARN_ONCE(WARNING_DUMPER, "the dumper process does not answer, so the final profile of ",
              settings->name, " will be late or missing");
}

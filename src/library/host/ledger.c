#include "library/host/ledger.h"

#include "library/host/warn.h"

#include <errno.h>
#include <string.h>

WIPED_ON_FORK struct ledger_header *host_published_header;
struct host_tables host_tables;

static const char *unseen_reason;

void host_ledger_publish(void)
{
    ASSERT(host_header() == NULL && host_mapped_header() != NULL);
    if (unseen_reason != NULL)
        STORE(&host_mapped_header()->warning, intern_text(host_ledger(), unseen_reason));
    host_published_header = host_mapped_header();
}

void host_ledger_forget_parent(void)
{
    ASSERT(host_header() == NULL);
    memset(host_ledger(), 0, sizeof(struct ledger));
    arena_restart_after_fork(host_arena());
}

COLD void host_report_no_room(enum ledger_loss cause)
{
    ledger_count_loss(host_ledger(), cause);
    int error = LOAD(&host_ledger()->error);
    /* A child that was forked inside a hook finishes it in blank memory, and has lost nothing. */
    if (host_header() == NULL)
        return;
    if (error == 0 || error == -EDQUOT)
        WARN_ONCE(WARNING_FULL, "the ledger is full, so profiles will be incomplete; raise "
                                "HEAPLEDGER_MAX_MEMORY");
    else
        WARN_ONCE(WARNING_FULL,
                  "the ledger cannot grow, so profiles will be incomplete: ", os_error_text(error));
}

void host_report_unseen(const char *reason)
{
    unseen_reason = reason;
    STORE(&host_header()->warning, intern_text(host_ledger(), reason));
    WARN_ONCE(WARNING_UNSEEN, reason);
}

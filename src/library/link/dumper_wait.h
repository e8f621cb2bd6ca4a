/* Waits for the final profile, and notices the dumper's death. Safe in signal handlers. */
#pragma once

#include "common/ledger/format.h"

/* Warns once if it has. */
bool dumper_has_died(struct ledger_header *header);

/* Gives up if the dumper dies or falls silent, on a pending SIGINT or SIGTERM, and after two
 * minutes at most. The caller has all signals blocked. */
void dumper_wait_for_profile(struct ledger_header *header);

/* Waits for the final profile. Safe in signal handlers. */
#pragma once

#include "common/ledger/format.h"

/* Starts a new dumper if there is none. Gives up if the dumper is stopped or falls silent, on a
 * pending SIGINT or SIGTERM, and after two minutes at most. Then prints the dumper's notice. The
 * caller has all signals blocked. */
void dumper_wait_for_profile(struct ledger_header *header);

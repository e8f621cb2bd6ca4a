/* A memfd cannot be opened again without a descriptor. So a host whose dumper and keeper are both
 * gone copies its ledger into a new one. Safe in signal handlers; the caller has blocked signals.
 */
#pragma once

#include "common/ledger/ledger.h"

/* Returns the descriptor of a copy that shows the ledger at one moment, or a negative error. That
 * is -EBUSY if other threads keep changing it. */
long ledger_copy_create(const struct ledger *ledger);

/* Maps the copy in the original's place. No other thread may exist, and no hook be under way. */
void ledger_copy_switch(const struct ledger *ledger, long copy);

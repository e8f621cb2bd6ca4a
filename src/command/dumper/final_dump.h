/* The last dump of a host that is exiting or gone, with its warnings. For the host thread. */
#pragma once

#include "command/dumper/host_session.h"

/* Fills `set`, unless the host needs no final profile. `state` is the host's enum host_state.
 * Returns false if the dump failed, in which case a ledger file must be kept for `recover`. */
bool final_dump_write(struct host_session *host, uint32_t state, struct profile_set *set);

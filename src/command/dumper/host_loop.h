/* The body of a host thread. It serves one host from the handover of its ledger until it is gone:
 * it sleeps until a trigger, a timer or a request needs something done, and does it. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/ledger/reader.h"

#include <sys/types.h>

/* The reader's descriptor must not share the host's flock. Returns whether the host has executed
 * another program. */
bool host_loop_run(struct tree_config *config, struct reader *reader, pid_t pid);

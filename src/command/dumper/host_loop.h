/* Serves one host from its handover to its end: sleeps until a dump is due, and writes it. */
#pragma once

#include "command/dumper/tree_config.h"
#include "common/ledger/reader.h"

#include <sys/types.h>

/* The reader's descriptor must not share the host's lock. Returns whether the host went on to
 * another program. */
bool serve_host(struct tree_config *config, struct reader *reader, pid_t pid);

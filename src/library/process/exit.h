/* The end of a host: it waits for its final profile at exit, and marks an exec as no death. */
#pragma once

#include "common/ledger/format.h"

/* Call from the constructor. */
void ending_register(void);

/* Safe in a signal handler. Returns whether it has died. */
bool ending_warn_if_dumper_died(struct ledger_header *header);

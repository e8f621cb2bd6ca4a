#pragma once

#include "ledger/format.h"

/* Call with the other threads parked, just before the exit wait. */
void scanning_before_exit(struct ledger_header *header);

/* Call once a process has its ledger, also after a fork. */
void scanning_init(struct ledger_header *header);

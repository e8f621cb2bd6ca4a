#pragma once

#include "ledger/format.h"

/* Call from exit, but not from _exit, before the other threads are parked. */
void statistics_before_exit(struct ledger_header *header);

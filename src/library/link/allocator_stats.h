/* Tells the dumper what it cannot see from outside: see ledger/statistics.h. */
#pragma once

#include "common/ledger/format.h"

/* Call once a process has its ledger, also after a fork. */
void statistics_init(struct ledger_header *header);

void statistics_before_fork(const struct ledger_header *header);

/* Call from exit, but not from _exit, before the other threads are parked. */
void statistics_before_exit(struct ledger_header *header);

/* Call on every way out, before the dumper is told. */
void statistics_before_end(struct ledger_header *header);

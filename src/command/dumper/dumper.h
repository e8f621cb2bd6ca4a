/* The dumper process: takes the ledgers of one tree, serves each on a thread, and ends after the
 * last. The library starts it, as ledger/handover.h describes. */
#pragma once

/* Returns the exit status. */
int dumper_main(const char *folder);

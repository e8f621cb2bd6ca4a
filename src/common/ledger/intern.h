/* Interns texts in the ledger's append-only table: equal texts always get the same index. 0 means
 * that there was no room. For hooks, on any thread. */
#pragma once

#include "common/ledger/ledger.h"

/* Text beyond LEDGER_MAX_TEXT is left out. */
uint32_t intern_text(struct ledger *ledger, const char *string);

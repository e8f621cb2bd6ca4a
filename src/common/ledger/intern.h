/* Interns contexts and texts in the ledger's append-only tables: equal arguments always
 * give the same index. 0 means that there was no room. For hooks, on any thread. */
#pragma once

#include "common/ledger/ledger.h"

uint32_t intern_context(struct ledger *ledger, uint32_t parent, uint32_t frame);

/* Text beyond LEDGER_MAX_TEXT is left out. */
uint32_t intern_text(struct ledger *ledger, const char *string);

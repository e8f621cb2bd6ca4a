/* The ledger's append-only tables: the tree of contexts, and the frames and texts that it names.
 *
 * For hooks, on any thread, without a lock. Equal arguments always give the same index, and 0
 * means that there was no room. */
#pragma once

#include "common/ledger/ledger.h"

uint32_t contexts_child(struct ledger *ledger, uint32_t parent, uint32_t frame);
uint32_t contexts_frame(struct ledger *ledger, uint32_t module, uint32_t offset);

/* Text beyond LEDGER_LONGEST_TEXT is left out. */
uint32_t contexts_text(struct ledger *ledger, const char *string);

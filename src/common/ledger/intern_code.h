/* Interns modules and frames in the ledger's append-only tables: equal arguments always give the
 * same index. 0 means that there was no room. For hooks. */
#pragma once

#include "common/ledger/ledger.h"

/* On any thread. `module` may have FRAME_GUESS set. */
uint32_t intern_frame(struct ledger *ledger, uint32_t module, uint64_t address);

/* For one thread at a time. Modules that differ only in their bias are equal. Each call
 * counts one in the stored module's `loads`. The `kind` and `siblings` of `module` must be 0. */
uint32_t intern_module(struct ledger *ledger, const struct ledger_module *module,
                       enum module_kind kind);

/* Changes the calling-context tree. For hooks. Only one thread may do so at a time. */
#pragma once

#include "common/ledger/ledger.h"

/* The context of a call from `parent`, which is added if it is new. 0 means that there was no room,
 * also as the parent. */
uint32_t intern_context(struct ledger *ledger, uint32_t parent, uint32_t frame);

/* Removes a context if no site names it and it has no child, and then likewise its parent. */
void contexts_prune(struct ledger *ledger, uint32_t context);

static inline struct ledger_node *contexts_at(const struct ledger *ledger, uint32_t context)
{
    return ledger_record(&ledger->view, LEDGER_CONTEXTS, context);
}

/* Interns texts in the ledger's append-only table: equal texts always get the same index. 0 means
 * that there was no room. For hooks, on any thread. */
#pragma once

#include "common/ledger/ledger.h"

/* Text beyond LEDGER_MAX_TEXT is left out. */
uint32_t intern_text(struct ledger *ledger, const char *string);

uint32_t intern_names(struct ledger *ledger, struct site_names names);

static inline struct site_names interned_names(const struct ledger *ledger, uint32_t text)
{
    return text != 0 ? *(struct site_names *)ledger_record(&ledger->view, LEDGER_TEXTS, text + 1)
                     : (struct site_names){0};
}

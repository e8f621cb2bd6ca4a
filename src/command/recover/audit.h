/* Checks that the parts of a ledger agree with each other. Its host must be dead, and may have died
 * in the middle of a change, which is no fault. */
#pragma once

#include "common/ledger/reader.h"

/* Returns NULL, or the first fault, which the caller frees. */
char *audit_ledger(struct reader *reader);

/* The same for the host's own links between cells, which no figure depends on. Call it after the
 * first. */
char *audit_links(const struct reader *reader);

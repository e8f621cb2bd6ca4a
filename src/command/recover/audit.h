/* Checks that the parts of a ledger agree with each other, for `recover` and `validate`. The host
 * must be dead. It may have died in the middle of a change, which does not count as damage. */
#pragma once

#include "common/ledger/reader.h"

/* Checks all that a profile depends on. Returns NULL, or a description of the first damage found,
 * which the caller frees. */
char *audit_ledger(struct reader *reader);

/* The same for the links between cells, once audit_ledger has found nothing. */
char *audit_links(struct reader *reader);

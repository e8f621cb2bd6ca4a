/* The part of the audit that checks the hash chains and free lists of a ledger's cells. No figure
 * depends on those. Their heads are in the host's private memory, so only the rest is seen. */
#pragma once

#include "common/ledger/reader.h"

/* For audit_file, once audit_ledger has passed. It returns as that does. */
char *audit_links(const struct reader *reader);

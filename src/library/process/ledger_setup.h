/* Gives a starting process its ledger, in memory or in a file, and hands that to the dumper. Never
 * allocates. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `forked_from` is the parent's id, or 0 in a new program. Returns false after a warning. */
bool ledger_setup(uint32_t forked_from);

/* Notes what a child's ledger will say of its parent, until the next call on either side. */
void ledger_setup_before_fork(void);
void ledger_setup_after_fork(void);

/* Pins the heap for a child as the process forks, and tells the child's ledger of that pin. For the
 * handlers of fork. It takes the same time whatever the size of the heap. */
#pragma once

#include "common/ledger/lineage.h"

void lineage_before_fork(void);
void lineage_after_fork_in_parent(void);

/* For the header of a new ledger. All zeros unless this thread is in the middle of a fork. */
struct ledger_lineage lineage_of_child(void);

/* Call it once the child has its ledger. */
void lineage_after_fork_in_child(void);

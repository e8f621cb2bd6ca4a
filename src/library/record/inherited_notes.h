/* Notes in a forked child's ledger what becomes of the blocks that it has inherited: see
 * ledger/lineage.h. For hooks, from inside the hook guard. */
#pragma once

#include "library/record/threads.h"

/* `note` is INHERITED_FREED or INHERITED_IGNORED. The address need not be an inherited block's, and
 * may have been noted before. It does nothing in a process whose parent is not known. */
void inherited_notes_add(struct thread *thread, const void *address, unsigned note);

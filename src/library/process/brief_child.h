/* A sampled server that forks for each request has children by the thousand that end before their
 * first sample. Such a child is brief: it leaves no profile, and its exit does not wait. Until its
 * end it is a host like any other. */
#pragma once

#include "common/ledger/format.h"

/* For the parent: numbers the child, and decides whether it may be brief. */
void brief_child_plan(struct ledger_lineage *parent, struct ledger_lineage *child);

/* For an exit: marks the ledger if the process is brief. Returns whether it need not wait. */
bool brief_child_end(struct ledger_header *header);

/* For a parent's exit: has the dumper remove the ledger files of its brief children now. In a
 * container or a service, the dumper may be killed as soon as the parent has gone. */
void brief_child_flush(const struct ledger_header *parent);

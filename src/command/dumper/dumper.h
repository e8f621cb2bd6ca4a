/* The dumper: the process that writes the profiles of one tree of hosts. The library starts it, as
 * common/protocol/handover.h describes, and it exits after its last host.
 *
 * The main thread accepts connections and starts a thread for each. If a connection hands over a
 * ledger, its thread becomes that host's "host thread", which serves the host until it is gone.
 * If it brings a command's request, its thread queues that for the host thread.
 *
 * Invariants (mutex.h has the lock order):
 * - Only the host thread takes snapshots of a ledger, so two never overlap.
 * - A ledger stays mapped while the host table or a cgroup monitor leads to it.
 * - Every queued request is finished, even if its host is gone first.
 * - A ledger is untrusted, so the folders that the dumper writes to never come from one. */
#pragma once

/* `folder` is where profiles go. Returns the exit status. */
int dumper_main(const char *folder);

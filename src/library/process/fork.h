/* The handlers of a fork, which give the child a ledger of its own at once. A child that a bare
 * system call makes gets its ledger at its first allocation. A signal handler may call fork while
 * its thread is inside a hook, and the child may then return into that hook. */
#pragma once

#include <stdbool.h>

/* The parent in daemon() ends by a call that no hook sees. While the calling thread is inside that
 * function, the parent's handler has the final profile written, and scanned if that is asked for.
 */
void fork_note_daemon(bool is_inside);

/* The outer handlers may wait for other threads or call the program, so they run while the
 * allocator's handlers hold no lock. */
void fork_begin(void);
void fork_end_in_parent(void);

/* The inner ones run next to the system call, so that what other handlers allocate and free counts
 * for the right process. They must not allocate. */
void fork_prepare(void);
void fork_resume_parent(void);
void fork_resume_child(void);

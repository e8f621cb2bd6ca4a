/* Moves the dumper below a service's daemon. Under Type=forking without PIDFile=, systemd takes as
 * the main process its only child that is left when the first process exits. The dumper is an
 * orphan, and would be a second. So the process that becomes the daemon starts a new keeper below
 * itself, which takes over from the dumper, and its parent's exit waits for that.
 *
 * Outside the start of such a service these make no system call. They keep errno. */
#pragma once

/* For a new program that is profiled. */
void dumper_move_init(void);

/* For a process that has just started a session, as a daemon does. */
void dumper_move_after_setsid(void);

/* For a daemon that forks a second time. The child has its ledger. */
void dumper_move_after_fork_in_parent(void);
void dumper_move_after_fork_in_child(void);

void dumper_move_before_exit(void);

/* The host's part in a scan: it says where things are, and lets the dumper read its memory. */
#pragma once

#include "common/ledger/format.h"

#include <ucontext.h>

/* Call once a process has its ledger, also after a fork. */
void scanning_init(struct ledger_header *header);

/* Calls `function`, and has scans read what that gets from calloc, although it is not recorded. */
void scanning_adopt_blocks(void (*function)(void));

/* Call with the other threads parked, just before the exit wait. */
void scanning_before_exit(struct ledger_header *header);

/* For the handler that parks a thread. `thread` must last until scanning_after_exit. */
void scanning_note_parked(struct ledger_thread *thread, const ucontext_t *context);

/* Call before any thread goes on. */
void scanning_after_exit(void);

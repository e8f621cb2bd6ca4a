/* Tells `check` which programs this process starts, and that this one has been seen: see
 * protocol/starts.h. Outside `check`, these do nothing. They keep errno, and are safe in a vfork
 * child. */
#pragma once

#include "common/protocol/starts.h"

/* Call it once in a new program, after its settings are read. `is_seen` means that it is profiled,
 * or that the options leave it out. */
void programs_begin(bool is_seen);

bool programs_are_noted(void);

/* Call it before `file` is run, in this process if `is_exec` and otherwise in a new one. */
struct start_note programs_expect(const char *file, char *const *arguments, bool is_exec);

/* Call it if the program could not be run after all. */
void programs_cancel(const struct start_note *note);

/* Has this program count as unseen, as when a forked child of it cannot be profiled. */
void programs_note_gap(void);

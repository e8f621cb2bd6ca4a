/* Warnings on the host's standard error. Safe in hooks and signal handlers; keeps errno.
 *
 * Nothing is written under `quiet`, or where descriptor 2 may have become one of the host's data
 * files. A closed pipe or a file size limit raises no signal. */
#pragma once

#include "common/ledger/format.h"

enum warning {
    WARNING_FOLDER,
    WARNING_SETUP,
    WARNING_FULL,
    WARNING_DUMPER,
    WARNING_UNWINDER,
    WARNING_EMPTY,
    WARNING_LEDGER_FILE,
    WARNING_TIME,
};

/* Remembers which file standard error is. */
void warn_init(void);

/* WARN("cannot open ", path). The parts may be foreign text. */
#define WARN(...) warn_all((const char *const[]){__VA_ARGS__, NULL})
void warn_all(const char *const *parts);

/* Once for each kind in a process and its later forks. One given during start-up is not repeated by
 * any program that the process starts. */
#define WARN_ONCE(kind, ...) (warn_is_first(kind) ? WARN(__VA_ARGS__) : (void)0)
bool warn_is_first(enum warning kind);
bool warn_was_given(enum warning kind);

/* Says why allocations go unseen, in every profile too. The text must last. */
void warn_of_blindness(const char *warning);

/* Prints the dumper's notice, if there is one. */
void warn_for_dumper(struct ledger_header *header);

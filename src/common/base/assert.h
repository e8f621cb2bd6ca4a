/* Assertions of invariants. Only a checking build (configure --enable-checking) evaluates them, so
 * the released library never aborts. Safe in hooks and signal handlers.
 *
 * Assert only what our own code guarantees. Files, ledgers and a host's memory are untrusted input,
 * which needs a real check. */
#pragma once

#include "common/base/compiler.h"

#ifndef CHECKING
#define CHECKING 0
#endif

#define ASSERT(condition)                                                                          \
    (CHECKING && UNLIKELY(!(condition)) ? assert_fail(__FILE__, __LINE__, #condition) : (void)0)

/* Prints the failed condition on standard error, and kills the process. */
_Noreturn void assert_fail(const char *file, unsigned line, const char *condition);

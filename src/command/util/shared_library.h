/* Loads a shared library when it is first needed, which keeps its load time out of the dumper's
 * start.
 *
 *     #define FUNCTIONS(F) F(initscr) F(endwin)
 *     struct { FUNCTIONS(LIBRARY_POINTER) } curses;
 *     const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
 */
#pragma once

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LIBRARY_POINTER(function) __typeof__(function) *function;
#define LIBRARY_NAME(function) #function,

/* Fills `table` with a pointer for each of `names`, which end with NULL. Returns NULL, or the
 * loader's error message. */
const char *shared_library_load(const char *file, const char *const *names, void *table);

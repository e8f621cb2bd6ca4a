/* Keeps what a program declares through LeakSanitizer's interface, for scans. A forked child
 * inherits it. For any thread; never allocates, and keeps errno. */
#pragma once

#include "common/ledger/annotations.h"

#include <stdbool.h>
#include <stddef.h>

const struct annotations *annotations_get(void);

/* Between these two, the calling thread's new blocks are never lost. They nest. */
void annotations_disable(void);
void annotations_enable(void);
bool annotations_are_disabled(void);

void annotations_add_region(const void *start, size_t size);
void annotations_remove_region(const void *start, size_t size);

/* Under the option `scan`, calls the hooks that the program defines for LeakSanitizer. They may do
 * anything, so call it just before a scan but while the other threads still run. */
void annotations_ask_program(void);

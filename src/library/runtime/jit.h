/* The generated code that a runtime reports. For any thread; never calls malloc. */
#pragma once

#include <stddef.h>

/* Call it for each new ledger, after record_init. A forked child keeps the names. */
void jit_init(void);

void jit_add(const void *start, size_t size, const char *name);
void jit_move(const void *from, const void *to);
void jit_remove(const void *start);

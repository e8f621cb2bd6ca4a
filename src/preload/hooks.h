/* The hooks under names that nothing can interpose, for entry points that mean the same. */
#pragma once

#include "unwind/cpu.h"

#include <stddef.h>

void hooks_free(void *block);
void *hooks_realloc(void *block, size_t size, struct registers caller);

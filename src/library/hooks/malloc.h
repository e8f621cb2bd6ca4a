/* The hooks under names that nothing can interpose, for entry points that mean the same. */
#pragma once

#include "common/cpu/cpu.h"

#include <link.h>
#include <stddef.h>

/* Sends lookups that skip the global scope, as under RTLD_DEEPBIND, to the hooks too. */
void hooks_replace_definitions(const struct link_map *allocator_image);

void hooks_free(void *block);
void *hooks_realloc(void *block, size_t size, struct registers caller);

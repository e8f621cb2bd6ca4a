/* Numbers distinct byte strings from 0, and keeps one copy of each. Zeroed memory is empty. */
#pragma once

#include "command/util/map.h"
#include "command/util/memory.h"

#include <stdbool.h>

struct interned {
    void *bytes; /* aligned, followed by a zero byte, and never moved */
    size_t size;
};

struct interner {
    VECTOR(struct interned) items;
    struct map by_hash;
};

uint32_t interner_add(struct interner *interner, const void *bytes, size_t size);

/* Returns the interner's copy. */
const char *interner_string(struct interner *interner, const char *string);

bool interner_has(const struct interner *interner, const char *string);

void interner_free(struct interner *interner);

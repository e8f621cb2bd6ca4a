/* Finds the address range that holds an address. Zeroed memory is an empty set. */
#pragma once

#include "command/util/memory.h"

#include <stdint.h>

struct range {
    uint64_t start;
    uint64_t end;
    uint64_t value;
};

struct ranges {
    VECTOR(struct range) list;
};

/* Empty ranges are left out, and so are those at 0, where the linker puts code that it dropped. */
void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t value);

/* Call after the last is added. */
void ranges_sort(struct ranges *ranges);

/* Sorts them, and joins those that overlap or touch. */
void ranges_merge(struct ranges *ranges);

/* Of those that hold `address`, the last to start; or NULL. Others that start there precede it. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);

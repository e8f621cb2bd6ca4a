#include "command/util/interner.h"

#include "common/base/hash.h"

#include <string.h>

uint32_t interner_add(struct interner *interner, const void *bytes, size_t size)
{
    for (uint64_t hash = hash_bytes(bytes, size);; hash++) {
        uint32_t *slot = map_slot(&interner->by_hash, hash);
        if (*slot == 0) {
            void *copy = memcpy(memory_new(size + 1, 1), bytes, size);
            *VECTOR_ADD(&interner->items) = (struct interned){copy, size};
            *slot = (uint32_t)interner->items.count;
            return *slot - 1;
        }
        const struct interned *item = &interner->items.at[*slot - 1];
        if (item->size == size && memcmp(item->bytes, bytes, size) == 0)
            return *slot - 1;
    }
}

const char *interner_string(struct interner *interner, const char *string)
{
    uint32_t index = interner_add(interner, string, strlen(string));
    return interner->items.at[index].bytes;
}

bool interner_has(const struct interner *interner, const char *string)
{
    uint64_t hash = hash_bytes(string, strlen(string));
    for (uint32_t slot; (slot = map_find(&interner->by_hash, hash)) != 0; hash++)
        if (strcmp(interner->items.at[slot - 1].bytes, string) == 0)
            return true;
    return false;
}

void interner_free(struct interner *interner)
{
    VECTOR_FOR_EACH (item, &interner->items)
        free(item->bytes);
    free(interner->items.at);
    map_free(&interner->by_hash);
    *interner = (struct interner){0};
}

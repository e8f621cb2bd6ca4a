#include "command/util/map.h"

#include "command/util/memory.h"
#include "common/base/hash.h"

struct map_entry {
    uint64_t key;
    uint32_t index;
};

static struct map_entry *find(const struct map *map, uint64_t key)
{
    for (size_t at = hash_word(key);; at++) {
        struct map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (entry->index == 0 || entry->key == key)
            return entry;
    }
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = MAX(2 * old.capacity, (size_t)64);
    map->entries = NEW(struct map_entry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].index != 0)
            *find(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

uint32_t *map_slot(struct map *map, uint64_t key)
{
    if (map->count >= map->capacity / 8 * 5)
        grow(map);
    struct map_entry *entry = find(map, key);
    entry->key = key;
    map->count += entry->index == 0;
    return &entry->index;
}

uint32_t map_find(const struct map *map, uint64_t key)
{
    return map->capacity > 0 ? find(map, key)->index : 0;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

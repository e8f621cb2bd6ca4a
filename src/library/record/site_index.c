#include "library/record/site_index.h"

enum { FIRST_BITS = 6, ENTRY_SIZE_BITS = 4 };

_Static_assert(sizeof(struct site_index_entry) == 1U << ENTRY_SIZE_BITS,
               "arrays are powers of two");

bool site_index_init(struct site_index *sites, struct arena *arena)
{
    *sites = (struct site_index){
        .entries = arena_take_array(arena, FIRST_BITS + ENTRY_SIZE_BITS),
        .mask = (1U << FIRST_BITS) - 1,
    };
    return sites->entries != NULL;
}

bool site_index_make_room(struct site_index *sites, struct arena *arena)
{
    if (sites->count <= sites->mask / 8 * 5)
        return true;
    struct site_index old = *sites;
    unsigned old_bits = (unsigned)__builtin_popcount(old.mask) + ENTRY_SIZE_BITS;
    struct site_index_entry *entries = arena_take_array(arena, old_bits + 1);
    if (entries == NULL)
        return false;
    sites->entries = entries;
    sites->mask = old.mask * 2 + 1;
    for (uint32_t i = 0; i <= old.mask; i++)
        if (old.entries[i].site != 0)
            *site_index_find(sites, old.entries[i].hash) = old.entries[i];
    arena_return_array(arena, old.entries, old_bits);
    return true;
}

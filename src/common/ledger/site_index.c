#include "common/ledger/site_index.h"

enum { FIRST_BITS = 6, ENTRY_SIZE_BITS = 4 };

_Static_assert(sizeof(struct sites_entry) == 1U << ENTRY_SIZE_BITS, "arrays are powers of two");

bool sites_init(struct sites *sites, struct arena *arena)
{
    *sites = (struct sites){
        .entries = arena_take_array(arena, FIRST_BITS + ENTRY_SIZE_BITS),
        .mask = (1U << FIRST_BITS) - 1,
    };
    return sites->entries != NULL;
}

static bool grow(struct sites *sites, struct arena *arena)
{
    struct sites old = *sites;
    unsigned old_bits = (unsigned)__builtin_popcount(old.mask) + ENTRY_SIZE_BITS;
    struct sites_entry *entries = arena_take_array(arena, old_bits + 1);
    if (entries == NULL)
        return false;
    sites->entries = entries;
    sites->mask = old.mask * 2 + 1;
    for (uint32_t i = 0; i <= old.mask; i++)
        if (old.entries[i].site != 0)
            *sites_find(sites, old.entries[i].hash) = old.entries[i];
    arena_return_array(arena, old.entries, old_bits);
    return true;
}

uint32_t sites_add(struct sites *sites, struct ledger *ledger, struct arena *arena, uint64_t hash,
                   struct site_key key)
{
    if (key.context == 0 || (sites->count > sites->mask / 8 * 5 && !grow(sites, arena)))
        return 0;
    uint32_t index = ledger_append(ledger, LEDGER_SITES, 1);
    if (index == 0)
        return 0;
    struct ledger_site *site = ledger_record(&ledger->view, LEDGER_SITES, index);
    site->thread = key.thread;
    site->size_class = key.size_class;
    site->kind = key.kind;
    site->labels = key.labels;
    site->function = key.function;
    STORE(&site->round, key.round);
    RELEASE(&site->context, key.context);
    ASSERT(sites_find(sites, hash)->site == 0);
    *sites_find(sites, hash) = (struct sites_entry){hash, index};
    sites->count++;
    return index;
}

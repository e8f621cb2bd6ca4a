/* A hash table from stacks to one thread's private sites. For hooks; not shared.
 *
 * A stack is known only by a 64-bit hash, so an allocation takes one probe however deep it is.
 * Among a million stacks, the chance that any two share a hash is 3 in 100 million. */
#pragma once

#include "common/base/arena.h"

struct site_index_entry {
    uint64_t hash;
    uint32_t site; /* 0: empty */
};

struct site_index {
    struct site_index_entry *entries;
    uint32_t mask;
    uint32_t count;
};

bool site_index_init(struct site_index *sites, struct arena *arena);

/* The entry for `hash`, or the empty one where it would go. */
ALWAYS_INLINE struct site_index_entry *site_index_find(const struct site_index *sites,
                                                       uint64_t hash)
{
    for (uint32_t at = (uint32_t)(hash >> 32);; at++) {
        struct site_index_entry *entry = &sites->entries[at & sites->mask];
        if (LIKELY(entry->hash == hash) || entry->site == 0)
            return entry;
    }
}

/* Grows the table if need be. If it returns true, the caller may fill in one more entry, and then
 * adds 1 to `count`. */
bool site_index_make_room(struct site_index *sites, struct arena *arena);

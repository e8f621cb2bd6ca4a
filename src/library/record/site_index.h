/* A hash table from stacks to the ledger's sites that one thread writes. For hooks; not shared.
 *
 * A stack is known only by a 64-bit hash, so an allocation takes one probe however deep it is.
 * Among a million stacks, the chance that any two share a hash is 3 in 100 million. */
#pragma once

#include "common/base/arena.h"
#include "common/ledger/ledger.h"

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

/* See struct ledger_site. */
struct site_key {
    uint32_t context;
    uint32_t thread;
    uint32_t round;
    uint32_t labels;
    int32_t function;
    uint16_t size_class;
    uint16_t kind;
};

/* Adds a site for a hash that site_index_find did not know. Returns it, or 0 when there is no room.
 */
uint32_t site_index_add(struct site_index *sites, struct ledger *ledger, struct arena *arena,
                        uint64_t hash, struct site_key key);

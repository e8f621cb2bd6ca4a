/* The unwind rules of all threads, by return address. For hooks; lookups take no lock. */
#pragma once

#include "common/base/arena.h"
#include "common/base/hash.h"
#include "library/unwind/rule.h"

struct rule_entry {
    _Atomic uintptr_t pc; /* 0: empty. Never changes once set. */
    _Atomic rule rule;
};

struct rule_table {
    uint32_t mask;
    uint32_t count;
    _Alignas(sizeof(struct rule_entry)) struct rule_entry entries[];
};

struct rule_cache {
    /* An outgrown table stays mapped, as a walk may still be reading it. */
    _Atomic(struct rule_table *) table;
    struct arena *arena;
    struct lock lock;
};

bool rule_cache_init(struct rule_cache *cache, struct arena *arena);

/* The entry for `pc`, or the empty one where it would go. */
ALWAYS_INLINE struct rule_entry *rule_table_slot(struct rule_table *table, uintptr_t pc,
                                                 bool *found)
{
    for (uint32_t at = (uint32_t)(pc * HASH_GOLDEN >> 32);; at++) {
        struct rule_entry *entry = &table->entries[at & table->mask];
        uintptr_t key = ACQUIRE(&entry->pc);
        *found = key == pc;
        if (LIKELY(*found) || key == 0)
            return entry;
    }
}

/* RULE_UNKNOWN if there is none. */
ALWAYS_INLINE rule rule_table_find(struct rule_table *table, uintptr_t pc)
{
    bool found;
    struct rule_entry *entry = rule_table_slot(table, pc, &found);
    return LIKELY(found) ? LOAD(&entry->rule) : RULE_UNKNOWN;
}

/* Whether another rule can be kept, after growing the table if need be. */
bool rule_cache_make_room(struct rule_cache *cache);
void rule_cache_add(struct rule_cache *cache, uintptr_t pc, rule added);

/* Drops the rules of the return addresses from `start` to `end`, both included. */
void rule_cache_forget(struct rule_cache *cache, uintptr_t start, uintptr_t end);

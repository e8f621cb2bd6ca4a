/* The cache of rules by return address, shared by all threads. Lookups take no lock. */
#pragma once

#include "common/base/arena.h"
#include "common/base/hash.h"
#include "library/unwind/rule.h"

struct rules_entry {
    _Atomic uintptr_t pc; /* 0: empty. Never changes once set. */
    _Atomic rule rule;
};

struct rules_table {
    uint32_t mask;
    uint32_t count;
    _Alignas(sizeof(struct rules_entry)) struct rules_entry entries[];
};

struct rules {
    /* An outgrown table stays mapped, as a walk may still be reading it. */
    _Atomic(struct rules_table *) table;
    struct arena *arena;
    struct lock lock;
};

bool rules_init(struct rules *rules, struct arena *arena);

/* The entry for `pc`, or the empty one where it would go. */
ALWAYS_INLINE struct rules_entry *rules_slot(struct rules_table *table, uintptr_t pc, bool *found)
{
    for (uint32_t at = (uint32_t)(pc * HASH_GOLDEN >> 32);; at++) {
        struct rules_entry *entry = &table->entries[at & table->mask];
        uintptr_t key = ACQUIRE(&entry->pc);
        *found = key == pc;
        if (LIKELY(*found) || key == 0)
            return entry;
    }
}

/* RULE_UNKNOWN if there is none. */
ALWAYS_INLINE rule rules_find(struct rules_table *table, uintptr_t pc)
{
    bool found;
    struct rules_entry *entry = rules_slot(table, pc, &found);
    return LIKELY(found) ? LOAD(&entry->rule) : RULE_UNKNOWN;
}

/* Whether another rule can be kept, after growing the table if need be. */
bool rules_make_room(struct rules *rules);
void rules_add(struct rules *rules, uintptr_t pc, rule learnt);

/* Drops the rules of the code from `start` to `end`. */
void rules_forget(struct rules *rules, uintptr_t start, uintptr_t end);

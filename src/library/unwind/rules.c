#include "library/unwind/rules.h"

enum { FIRST_SIZE = 512 };

static struct rules_table *new_table(struct arena *arena, uint32_t size)
{
    struct rules_table *table = arena_take(arena, sizeof *table + size * sizeof *table->entries);
    if (table != NULL)
        table->mask = size - 1;
    return table;
}

bool rules_init(struct rules *rules, struct arena *arena)
{
    *rules = (struct rules){.table = new_table(arena, FIRST_SIZE), .arena = arena};
    return LOAD(&rules->table) != NULL;
}

static void put(struct rules_table *table, uintptr_t pc, rule learnt)
{
    bool found;
    struct rules_entry *entry = rules_slot(table, pc, &found);
    STORE(&entry->rule, learnt);
    RELEASE(&entry->pc, pc);
    table->count += !found;
}

/* A sparse table keeps nearly every lookup to one probe. */
static bool is_crowded(const struct rules_table *table)
{
    return table->count > table->mask / 4;
}

static bool has_room(const struct rules_table *table)
{
    return table->count < table->mask / 4 * 3;
}

bool rules_make_room(struct rules *rules)
{
    lock_take(&rules->lock, LOCK_RULES);
    struct rules_table *old = LOAD(&rules->table);
    struct rules_table *table =
        is_crowded(old) ? new_table(rules->arena, (old->mask + 1) * 2) : NULL;
    if (table != NULL) {
        for (uint32_t i = 0; i <= old->mask; i++)
            if (LOAD(&old->entries[i].rule) != RULE_UNKNOWN)
                put(table, LOAD(&old->entries[i].pc), LOAD(&old->entries[i].rule));
        RELEASE(&rules->table, table);
    }
    bool room = has_room(LOAD(&rules->table));
    lock_release(&rules->lock);
    return room;
}

void rules_add(struct rules *rules, uintptr_t pc, rule learnt)
{
    lock_take(&rules->lock, LOCK_RULES);
    if (has_room(LOAD(&rules->table)))
        put(LOAD(&rules->table), pc, learnt);
    lock_release(&rules->lock);
}

void rules_forget(struct rules *rules, uintptr_t start, uintptr_t end)
{
    lock_take(&rules->lock, LOCK_RULES);
    struct rules_table *table = LOAD(&rules->table);
    for (uint32_t i = 0; i <= table->mask; i++)
        if (LOAD(&table->entries[i].pc) - start <= end - start)
            STORE(&table->entries[i].rule, RULE_UNKNOWN);
    lock_release(&rules->lock);
}

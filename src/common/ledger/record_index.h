/* A hash table that finds sites or contexts, in the writer's private memory. For hooks; only one
 * thread may use it at a time. Start it zeroed, and do not move it.
 *
 * An entry takes four bytes: a record's number, and a few bits of its hash. The whole hash comes
 * from the record. The table grows by splitting one page at a time (extendible hashing), so no call
 * takes long and no large array is outgrown. */
#pragma once

#include "common/ledger/format.h"

struct index_page {
    uint32_t *entries; /* probed linearly; some are always empty, which is 0 */
    uint16_t depth;    /* how many low bits its places in the directory share */
    uint16_t count;    /* kept only in the first of those places */
};

struct record_index {
    struct index_page *directory; /* NULL while it is empty, and then at first `only_page` */
    struct index_page only_page;
    uint32_t directory_mask;
    uint32_t page_count;
    uint16_t slot_mask;
};

/* The records that an index finds: LEDGER_SITES or LEDGER_CONTEXTS of one ledger. */
struct indexed_table {
    const struct ledger_view *view;
    enum ledger_table_id id;
};

/* A record's number must be below 2 to this power. */
ALWAYS_INLINE unsigned record_index_bits(struct indexed_table table)
{
    return table.id == LEDGER_SITES ? CELL_SITE_BITS : CONTEXT_BITS;
}

/* The next five functions are for record_index_find and record_index.c. */

ALWAYS_INLINE uint64_t index_hash_of(struct indexed_table table, uint32_t number)
{
    if (table.id == LEDGER_SITES)
        return ((const struct ledger_site *)ledger_record(table.view, LEDGER_SITES, number))->hash;
    const struct ledger_node *node = ledger_record(table.view, LEDGER_CONTEXTS, number);
    return context_hash(LOAD(&node->parent), LOAD(&node->key));
}

ALWAYS_INLINE uint32_t index_tag(struct indexed_table table, uint64_t hash)
{
    return (uint32_t)hash << record_index_bits(table);
}

ALWAYS_INLINE uint32_t index_place(const struct record_index *index, uint64_t hash)
{
    return (uint32_t)(hash >> 40) & index->directory_mask;
}

ALWAYS_INLINE uint32_t index_first_slot(const struct record_index *index, uint64_t hash)
{
    return (uint32_t)(hash >> 28) & index->slot_mask;
}

ALWAYS_INLINE uint32_t index_next_slot(const struct record_index *index, uint32_t slot)
{
    return (slot + 1) & index->slot_mask;
}

/* The record with this hash, or 0. */
ALWAYS_INLINE uint32_t record_index_find(const struct record_index *index,
                                         struct indexed_table table, uint64_t hash)
{
    if (UNLIKELY(index->directory == NULL))
        return 0;
    const uint32_t *entries = index->directory[index_place(index, hash)].entries;
    for (uint32_t slot = index_first_slot(index, hash); entries[slot] != 0;
         slot = index_next_slot(index, slot)) {
        uint32_t number = entries[slot] ^ index_tag(table, hash);
        if (number >> record_index_bits(table) == 0 && LIKELY(index_hash_of(table, number) == hash))
            return number;
    }
    return 0;
}

/* Grows the table if need be. If it returns true, the caller may add one record with this hash. */
bool record_index_make_room(struct record_index *index, struct indexed_table table, uint64_t hash,
                            struct arena *arena);
void record_index_add(struct record_index *index, struct indexed_table table, uint64_t hash,
                      uint32_t number);

/* The record must still have the hash that it was added with. */
void record_index_remove(struct record_index *index, struct indexed_table table, uint32_t number);

#include "common/ledger/record_index.h"

enum {
    FIRST_PAGE_BITS = 8, /* these two are logarithms of bytes */
    FULL_PAGE_BITS = 12,
    PREFETCH_DISTANCE = 24,
    /* Pages are split about evenly, unless the host has overwritten the records. */
    MAX_PLACES_PER_PAGE = 16,
};

static unsigned page_bits(const struct record_index *index)
{
    return (unsigned)__builtin_ctzl((index->slot_mask + 1U) * sizeof(uint32_t));
}

/* The first place of the page for a hash. */
static struct index_page *page_for(const struct record_index *index, uint64_t hash)
{
    uint32_t place = index_place(index, hash);
    return &index->directory[place & ((1U << index->directory[place].depth) - 1)];
}

static uint32_t number_in(struct indexed_table table, uint32_t entry)
{
    return entry & ((1U << record_index_bits(table)) - 1);
}

static void put(const struct record_index *index, struct index_page *page, uint64_t hash,
                uint32_t entry)
{
    uint32_t slot = index_first_slot(index, hash);
    while (page->entries[slot] != 0)
        slot = index_next_slot(index, slot);
    page->entries[slot] = entry;
    page->count++;
}

/* Moves the entries of a page that has left the directory, and has 2^bits bytes, into one of two by
 * the next bit of their place. Then it returns the page to the arena. */
static void move_entries(const struct record_index *index, struct indexed_table table,
                         struct index_page old, unsigned bits, struct index_page *const into[2],
                         struct arena *arena)
{
    /* Gathering the entries first lets their records be fetched ahead, at an even distance. */
    uint32_t count = 0;
    for (size_t slot = 0; slot < (1U << bits) / sizeof(uint32_t); slot++) {
        uint32_t entry = old.entries[count] = old.entries[slot];
        count += entry != 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t ahead = old.entries[MIN(i + PREFETCH_DISTANCE, count - 1)];
        __builtin_prefetch(ledger_record(table.view, table.id, number_in(table, ahead)));
        uint64_t hash = index_hash_of(table, number_in(table, old.entries[i]));
        put(index, into[index_place(index, hash) >> old.depth & 1], hash, old.entries[i]);
    }
    arena_return_array(arena, old.entries, bits);
}

static bool replace_only_page(struct record_index *index, unsigned bits, struct arena *arena)
{
    uint32_t *entries = arena_take_array(arena, bits);
    if (entries == NULL)
        return false;
    *index = (struct record_index){.directory = &index->only_page,
                                   .only_page.entries = entries,
                                   .page_count = 1,
                                   .slot_mask = (uint16_t)((1U << bits) / sizeof *entries - 1)};
    return true;
}

static void double_only_page(struct record_index *index, struct indexed_table table,
                             struct arena *arena)
{
    unsigned bits = page_bits(index);
    struct index_page old = index->only_page;
    struct index_page *const into[] = {&index->only_page, &index->only_page};
    if (replace_only_page(index, bits + 1, arena))
        move_entries(index, table, old, bits, into, arena);
}

static bool double_directory(struct record_index *index, struct arena *arena)
{
    uint32_t places = index->directory_mask + 1;
    size_t size = places * sizeof *index->directory;
    unsigned bits = (unsigned)__builtin_ctzl(size);
    struct index_page *larger = places < (uint64_t)index->page_count * MAX_PLACES_PER_PAGE
                                    ? arena_take_array(arena, bits + 1)
                                    : NULL;
    if (larger == NULL)
        return false;
    memcpy(larger, index->directory, size);
    memcpy(larger + places, index->directory, size);
    if (index->directory != &index->only_page)
        arena_return_array(arena, index->directory, bits);
    index->directory = larger;
    index->directory_mask += places;
    return true;
}

static void split_page(struct record_index *index, struct indexed_table table, uint64_t hash,
                       struct arena *arena)
{
    struct index_page old = *page_for(index, hash);
    uint32_t stride = 1U << old.depth;
    if (stride > index->directory_mask && !double_directory(index, arena))
        return;
    uint32_t *halves[2] = {arena_take_array(arena, FULL_PAGE_BITS)};
    if (halves[0] == NULL)
        return;
    if ((halves[1] = arena_take_array(arena, FULL_PAGE_BITS)) == NULL) {
        arena_return_array(arena, halves[0], FULL_PAGE_BITS);
        return;
    }
    uint32_t first = index_place(index, hash) % stride;
    for (uint32_t place = first; place <= index->directory_mask; place += stride)
        index->directory[place] = (struct index_page){.entries = halves[(place & stride) != 0],
                                                      .depth = (uint16_t)(old.depth + 1)};
    index->page_count++;
    struct index_page *const into[] = {&index->directory[first], &index->directory[first + stride]};
    move_entries(index, table, old, FULL_PAGE_BITS, into, arena);
}

static NOINLINE bool grow(struct record_index *index, struct indexed_table table, uint64_t hash,
                          struct arena *arena)
{
    if (index->directory == NULL)
        return replace_only_page(index, FIRST_PAGE_BITS, arena);
    if (page_bits(index) < FULL_PAGE_BITS)
        double_only_page(index, table, arena);
    else
        split_page(index, table, hash, arena);
    /* A page that could not grow serves on, more slowly, until it is nearly full. */
    return page_for(index, hash)->count < index->slot_mask - index->slot_mask / 16;
}

bool record_index_make_room(struct record_index *index, struct indexed_table table, uint64_t hash,
                            struct arena *arena)
{
    return (index->directory != NULL && page_for(index, hash)->count < index->slot_mask / 4 * 3) ||
           grow(index, table, hash, arena);
}

void record_index_add(struct record_index *index, struct indexed_table table, uint64_t hash,
                      uint32_t number)
{
    ASSERT(number != 0 && number == number_in(table, number));
    put(index, page_for(index, hash), hash, index_tag(table, hash) | number);
}

void record_index_remove(struct record_index *index, struct indexed_table table, uint32_t number)
{
    if (index->directory == NULL)
        return;
    uint64_t hash = index_hash_of(table, number);
    struct index_page *page = page_for(index, hash);
    uint32_t hole = index_first_slot(index, hash);
    for (; number_in(table, page->entries[hole]) != number; hole = index_next_slot(index, hole))
        if (page->entries[hole] == 0)
            return;
    /* An entry further on moves into the hole if its probes pass through it. The differences
     * wrap round, which keeps their order as distances round the page. */
    for (uint32_t slot = hole; page->entries[slot = index_next_slot(index, slot)] != 0;) {
        uint32_t first =
            index_first_slot(index, index_hash_of(table, number_in(table, page->entries[slot])));
        if (slot - first >= slot - hole) {
            page->entries[hole] = page->entries[slot];
            hole = slot;
        }
    }
    page->entries[hole] = 0;
    page->count--;
}

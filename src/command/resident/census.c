#include "command/resident/census.h"

#include "common/base/sampling.h"

enum { SHEET_PAGES = 512, LARGE_PAGES = 32, STRETCH_CELLS = 64 };
#define SHEET_SIZE (SHEET_PAGES * OS_PAGE)

struct entry {
    uint64_t word; /* the cell's address, with its flags */
    uintptr_t address;
    uint64_t size;
    uint32_t site;
};

ALWAYS_INLINE bool read_entry(const struct reader *reader, uint32_t index, struct entry *entry)
{
    const struct ledger_cell *cell = ledger_record(&reader->view, LEDGER_CELLS, index);
    uint64_t word = ACQUIRE(&cell->address);
    if ((word & CELL_ADDRESS) < OS_PAGE || (word & CELL_DEAD))
        return false;
    uint64_t record = ACQUIRE(&cell->record);
    *entry = (struct entry){word, word & CELL_ADDRESS, cell_size(word, record), cell_site(record)};
    return LOAD(&cell->address) == word;
}

static bool is_block(const struct entry *entry)
{
    return (entry->word & CELL_KIND) >> CELL_KIND_SHIFT == CELL_HEAP && entry->site != 0;
}

static NOINLINE void turn_to(struct census *census, uint64_t key, bool create)
{
    uint32_t index = map_find(&census->index, key);
    if (index == 0 && create) {
        uintptr_t start = (key - 1) * SHEET_SIZE;
        bool needed = areas_any_resident(census->areas, start, start + SHEET_SIZE);
        *VECTOR_ADD(&census->sheets) = needed ? NEW(struct page, SHEET_PAGES) : NULL;
        index = *map_slot(&census->index, key) = (uint32_t)census->sheets.count;
    }
    census->latest_key = key;
    census->latest = index != 0 ? census->sheets.at[index - 1] : NULL;
}

ALWAYS_INLINE struct page *page_at(struct census *census, uintptr_t address, bool create)
{
    uint64_t key = address / SHEET_SIZE + 1;
    if (key != census->latest_key)
        turn_to(census, key, create);
    return census->latest != NULL ? &census->latest[address / OS_PAGE % SHEET_PAGES] : NULL;
}

static uint64_t overlap(uintptr_t page, uintptr_t start, uintptr_t end)
{
    start = MAX(start, page);
    end = MIN(end, page + OS_PAGE);
    return end > start ? end - start : 0;
}

ALWAYS_INLINE void add_to_page(struct census *census, uintptr_t address, uint64_t live,
                               uint64_t overhead)
{
    struct page *page = page_at(census, address, true);
    if (page == NULL)
        return;
    page->live = (uint32_t)MIN(page->live + live, UINT32_MAX);
    page->overhead = (uint32_t)MIN(page->overhead + overhead, UINT32_MAX);
    page->blocks = (uint16_t)MIN(page->blocks + 1, UINT16_MAX);
}

static NOINLINE void spread_block(struct census *census, struct entry block, struct footprint print)
{
    uint64_t period = census->reader->period;
    uint64_t weight = period != 0 ? sampling_weight(block.size, period) : WEIGHT_ONE;
    uintptr_t live_end = block.address + block.size;
    census->live += sampling_space(block.size, weight);
    for (uintptr_t at = print.start - print.start % OS_PAGE; at < print.end;) {
        uint64_t whole = ((at < live_end ? live_end : print.end) - at) / OS_PAGE;
        if (at >= block.address && whole >= LARGE_PAGES) {
            *VECTOR_ADD(&census->insides) = (struct claim){
                at, at + whole * OS_PAGE, at < live_end ? CLAIM_LIVE : CLAIM_OVERHEAD, weight};
            at += whole * OS_PAGE;
            continue;
        }
        uint64_t live = overlap(at, block.address, live_end);
        add_to_page(census, at, sampling_space(live, weight),
                    sampling_space(overlap(at, print.start, print.end) - live, weight));
        at += OS_PAGE;
    }
}

ALWAYS_INLINE struct footprint add_block(struct census *census, const struct entry *block)
{
    struct footprint print = footprint_of(census->heap, block->address, block->size);
    if (census->reader->period != 0 || print.start / OS_PAGE != (print.end - 1) / OS_PAGE) {
        spread_block(census, *block, print);
    } else {
        census->live += block->size;
        add_to_page(census, print.start, block->size, print.end - print.start - block->size);
    }
    return print;
}

static void add_mapping(struct census *census, const struct entry *mapping)
{
    if (mapping->address % OS_PAGE == 0 && mapping->size % OS_PAGE == 0)
        *VECTOR_ADD(&census->mappings) =
            (struct claim){mapping->address, mapping->address + mapping->size,
                           mapping->word & CELL_ALLOCATORS ? CLAIM_ALLOCATOR : CLAIM_PROGRAM, 0};
}

static int compare_claims(const void *first, const void *second)
{
    return COMPARE(((const struct claim *)first)->start, ((const struct claim *)second)->start);
}

static void sort_and_join(claim_list *claims)
{
    if (claims->count == 0)
        return;
    qsort(claims->at, claims->count, sizeof *claims->at, compare_claims);
    struct claim *last = claims->at;
    for (const struct claim *next = last + 1; next != claims->at + claims->count; next++) {
        if (next->start <= last->end && next->kind == last->kind && next->weight == last->weight)
            last->end = MAX(last->end, next->end);
        else
            *++last = *next;
    }
    claims->count = (size_t)(last - claims->at) + 1;
}

static void add_stretch(struct census *census, uint32_t first, uint32_t end)
{
    struct footprint span = {UINTPTR_MAX, 0};
    for (uint32_t index = first; index < end; index++) {
        struct entry entry;
        if (!read_entry(census->reader, index, &entry))
            continue;
        if (is_block(&entry)) {
            struct footprint print = add_block(census, &entry);
            span = (struct footprint){MIN(span.start, print.start), MAX(span.end, print.end)};
        } else if ((entry.word & CELL_KIND) >> CELL_KIND_SHIFT == CELL_MAPPING) {
            add_mapping(census, &entry);
        }
    }
    if (span.end != 0)
        *VECTOR_ADD(&census->stretches) = (struct stretch){first, end, span};
}

void census_take(struct census *census, const struct reader *reader, const struct areas *areas,
                 enum heap_kind heap)
{
    *census = (struct census){.reader = reader, .areas = areas, .heap = heap};
    uint32_t count = reader->counts[LEDGER_CELLS];
    for (uint32_t first = 0; first < count; first += STRETCH_CELLS)
        add_stretch(census, first, MIN(first + STRETCH_CELLS, count));
    sort_and_join(&census->mappings);
    sort_and_join(&census->insides);
}

void census_free(struct census *census)
{
    for (size_t i = 0; i < census->sheets.count; i++)
        free(census->sheets.at[i]);
    free(census->sheets.at);
    free(census->mappings.at);
    free(census->insides.at);
    free(census->stretches.at);
    map_free(&census->index);
}

struct page *census_page(struct census *census, uintptr_t address)
{
    struct page *page = page_at(census, address, false);
    return page != NULL && page->blocks != 0 ? page : NULL;
}

bool census_any_page(struct census *census, uintptr_t start, uintptr_t end)
{
    while (start < end) {
        const struct page *page = page_at(census, start, false);
        if (page != NULL && page->blocks != 0)
            return true;
        start += page != NULL ? OS_PAGE : SHEET_SIZE - start % SHEET_SIZE;
    }
    return false;
}

ALWAYS_INLINE uint64_t share_at(struct census *census, uintptr_t address)
{
    const struct page *page = page_at(census, address, false);
    return page != NULL && page->pinned != 0 ? page->pinned / page->blocks : 0;
}

static bool may_pin(struct census *census, struct footprint span)
{
    if (span.end - span.start > STRETCH_CELLS * OS_PAGE)
        return true;
    for (uintptr_t at = span.start - span.start % OS_PAGE; at < span.end; at += OS_PAGE)
        if (share_at(census, at) != 0)
            return true;
    return false;
}

static void blame_stretch(struct census *census, const struct stretch *stretch, uint64_t *by_site)
{
    const struct reader *reader = census->reader;
    struct entry block;
    for (uint32_t index = stretch->first; index < stretch->end; index++) {
        if (!read_entry(reader, index, &block) || !is_block(&block))
            continue;
        struct footprint print = footprint_of(census->heap, block.address, block.size);
        uint64_t share = share_at(census, print.start);
        if (print.start / OS_PAGE != (print.end - 1) / OS_PAGE)
            share += share_at(census, print.end - 1);
        if (share != 0 && block.site < reader->counts[LEDGER_SITES])
            by_site[block.site] += share;
    }
}

void census_blame(struct census *census, uint64_t *by_site)
{
    for (size_t i = 0; i < census->stretches.count; i++)
        if (may_pin(census, census->stretches.at[i].span))
            blame_stretch(census, &census->stretches.at[i], by_site);
}

#include "command/resident/survey.h"

#include "command/proc/pagemap.h"
#include "common/base/sampling.h"

/* Owners are parts of the figures. What the allocator owns is free until a block is found on it. */
#define ALLOCATOR FIGURE_FREE
#define NOBODY FIGURE_PARTS

/* Pages of one area that have one owner. */
struct piece {
    uintptr_t start;
    uintptr_t end;
    enum figure_id owner;
    const struct claim *inside; /* of a large block, or NULL */
};

struct heap_use {
    uint64_t live;
    uint64_t overhead;
};

struct survey {
    struct census *census;
    struct pagemap *pagemap;
    int error;
    uintptr_t library_start;
    uintptr_t library_end;
    size_t next_mapping;
    size_t next_inside;
    VECTOR(struct piece) pieces;
    uint64_t owned[FIGURE_PARTS + 1];
    struct heap_use within; /* the allocator's regions */
    struct heap_use beyond;
    uint64_t pinned;
    uint64_t gaps;
    uint64_t arenas;
};

/* Whether the piece starts in this range. It is cut where that answer changes. */
static bool starts_in(struct piece *piece, uintptr_t start, uintptr_t end)
{
    if (piece->start >= end)
        return false;
    piece->end = MIN(piece->end, piece->start < start ? start : end);
    return piece->start >= start;
}

static const struct claim *claim_on(struct piece *piece, const claim_list *claims, size_t *next)
{
    while (*next < claims->count && claims->at[*next].end <= piece->start)
        ++*next;
    const struct claim *claim = *next < claims->count ? &claims->at[*next] : NULL;
    return claim != NULL && starts_in(piece, claim->start, claim->end) ? claim : NULL;
}

/* Where the allocator's part of an area begins, for regions that came through no hook. */
static uintptr_t heap_start(struct survey *survey, size_t index)
{
    struct census *census = survey->census;
    const struct area *area = &census->areas->list.at[index];
    if (area->kind == AREA_BREAK)
        return census->heap == HEAP_JEMALLOC || census->heap == HEAP_MIMALLOC ? area->end
                                                                              : area->start;
    if (census->heap == HEAP_GLIBC)
        return areas_arena_start(census->areas, index);
    /* A forked child has not seen its parent's mappings. */
    return census->reader->view.header->forked && area->kind == AREA_ANONYMOUS &&
                   census_any_page(census, area->start, area->end)
               ? area->start
               : area->end;
}

static enum figure_id owner_of(struct survey *survey, const struct area *area, uintptr_t heap,
                               struct piece *piece)
{
    if (area->kind == AREA_LEDGER || starts_in(piece, survey->library_start, survey->library_end))
        return FIGURE_HEAPLEDGER;
    if (area->kind == AREA_FILE || area->kind == AREA_IMAGE)
        return FIGURE_FILES;
    if (area->kind == AREA_MEMORY_FILE)
        return FIGURE_MAPPINGS;
    piece->inside = claim_on(piece, &survey->census->insides, &survey->next_inside);
    const struct claim *mapping = claim_on(piece, &survey->census->mappings, &survey->next_mapping);
    if (mapping != NULL)
        return mapping->kind == CLAIM_ALLOCATOR ? ALLOCATOR : FIGURE_MAPPINGS;
    if (starts_in(piece, area->start, area->static_end))
        return FIGURE_STATIC_DATA;
    if (starts_in(piece, heap, area->end))
        return ALLOCATOR;
    return area->kind == AREA_STACK            ? FIGURE_STACKS
           : area->kind == AREA_PRIVATE_TABLES ? FIGURE_HEAPLEDGER
                                               : NOBODY;
}

static void count_bytes(struct survey *survey, const struct piece *piece, uint64_t bytes)
{
    if (piece->inside == NULL || piece->owner == ALLOCATOR)
        survey->owned[piece->owner] += bytes;
    if (piece->inside == NULL)
        return;
    struct heap_use *use = piece->owner == ALLOCATOR ? &survey->within : &survey->beyond;
    *(piece->inside->kind == CLAIM_LIVE ? &use->live : &use->overhead) +=
        sampling_space(bytes, piece->inside->weight);
}

static void count_page(struct survey *survey, const struct piece *piece, struct page *page)
{
    bool sampled = survey->census->reader->period != 0;
    /* glibc gives a block outside its heaps a mapping of its own. */
    bool within = piece->owner == ALLOCATOR || (!sampled && survey->census->heap != HEAP_GLIBC);
    struct heap_use found = {page->live, page->overhead};
    if (!sampled) {
        /* A running host may have reused an address while its cells were read. */
        found.live = MIN(found.live, OS_PAGE);
        found.overhead = MIN(within ? found.overhead : OS_PAGE, OS_PAGE - found.live);
        uint64_t left = OS_PAGE - found.live - found.overhead;
        page->pinned = left > OS_PAGE / 2 ? (uint16_t)left : 0;
        survey->pinned += page->pinned;
        survey->gaps += left - page->pinned;
    }
    struct heap_use *use = within ? &survey->within : &survey->beyond;
    use->live += found.live;
    use->overhead += found.overhead;
    survey->owned[ALLOCATOR] += within ? OS_PAGE : 0;
}

/* Returns the resident bytes that it found, which are at most `most`. */
static uint64_t walk(struct survey *survey, const struct area *area, const struct piece *piece,
                     uint64_t most)
{
    uint64_t wanted = PAGEMAP_PRESENT | (area->shared == 0 ? PAGEMAP_EXCLUSIVE : 0);
    uint64_t found = 0;
    const uint64_t *entries = NULL;
    for (uintptr_t at = piece->start; at < piece->end && found < most && survey->error == 0;) {
        int count = pagemap_read(survey->pagemap, at, piece->end, &entries);
        survey->error = MIN(count, 0);
        for (int i = 0; i < count && found < most; i++, at += OS_PAGE) {
            if ((entries[i] & wanted) != wanted)
                continue;
            found += OS_PAGE;
            struct page *page = piece->inside == NULL ? census_page(survey->census, at) : NULL;
            if (page != NULL)
                count_page(survey, piece, page);
            else
                count_bytes(survey, piece, OS_PAGE);
        }
    }
    return found;
}

static void survey_area(struct survey *survey, size_t index)
{
    const struct area *area = &survey->census->areas->list.at[index];
    uintptr_t heap = heap_start(survey, index);
    bool is_arena = false;
    size_t longest = 0;
    survey->pieces.count = 0;
    for (uintptr_t at = area->start; at < area->end;) {
        struct piece *piece = VECTOR_ADD(&survey->pieces);
        *piece = (struct piece){.start = at, .end = area->end};
        piece->owner = owner_of(survey, area, heap, piece);
        is_arena |= piece->owner == ALLOCATOR && area->kind == AREA_ANONYMOUS;
        if (piece->end - at > survey->pieces.at[longest].end - survey->pieces.at[longest].start)
            longest = survey->pieces.count - 1;
        at = piece->end;
    }
    if (is_arena)
        survey->arenas += ROUND_UP(area->end - heap, AREAS_ARENA_SIZE) / AREAS_ARENA_SIZE;
    if (survey->pieces.count == 0)
        return;

    uint64_t left = area->rss;
    for (size_t i = 0; i < survey->pieces.count; i++)
        left -= i != longest ? walk(survey, area, &survey->pieces.at[i], left) : 0;
    /* The longest piece has what the others leave, which spares the walk of a vast reservation. */
    const struct piece *last = &survey->pieces.at[longest];
    if (census_any_page(survey->census, last->start, last->end)) {
        walk(survey, area, last, left);
        return;
    }
    uint64_t data = last->owner == FIGURE_FILES ? MIN(area->modified, left) : 0;
    survey->owned[area->kind == AREA_IMAGE ? FIGURE_STATIC_DATA : FIGURE_MAPPINGS] += data;
    count_bytes(survey, last, left - data);
}

static void fill(const struct survey *survey, struct figures *figures)
{
    const struct census *census = survey->census;
    int64_t *of = figures->of;
    for (size_t part = 0; part < FIGURE_PARTS; part++)
        of[part] = (int64_t)survey->owned[part];
    /* An estimate may exceed the memory that there is. */
    uint64_t heap = survey->owned[ALLOCATOR];
    uint64_t used = survey->within.live + survey->within.overhead;
    uint64_t live = used > heap ? (uint64_t)((__uint128_t)survey->within.live * heap / used)
                                : survey->within.live;
    used = MIN(used, heap);
    of[FIGURE_LIVE] = (int64_t)(live + survey->beyond.live);
    of[FIGURE_OVERHEAD] = (int64_t)(used - live + survey->beyond.overhead);
    of[FIGURE_FREE] = (int64_t)(heap - used);
    of[FIGURE_UNRECORDED] = FIGURES_UNKNOWN;
    of[FIGURE_RSS] = (int64_t)census->areas->rss;
    of[FIGURE_SWAPPED] = (int64_t)census->areas->swapped;
    of[FIGURE_LAZY] = (int64_t)census->areas->lazy;
    of[FIGURE_UNTOUCHED] =
        (int64_t)(census->live - MIN(census->live, survey->within.live + survey->beyond.live));
    if (census->heap == HEAP_GLIBC)
        of[FIGURE_ARENAS] = (int64_t)survey->arenas;
    if (census->reader->period == 0) {
        of[FIGURE_PINNED] = (int64_t)survey->pinned;
        of[FIGURE_GAPS] = (int64_t)survey->gaps;
        of[FIGURE_EMPTY_PAGES] = of[FIGURE_FREE] - of[FIGURE_PINNED] - of[FIGURE_GAPS];
    }
}

int survey_run(struct census *census, struct pagemap *pagemap, struct figures *figures)
{
    const struct ledger_statistics *statistics = &census->reader->view.header->statistics;
    struct survey survey = {
        .census = census,
        .pagemap = pagemap,
        .library_start = UNTRUSTED(statistics->library_start) & -OS_PAGE,
        .library_end = UNTRUSTED(statistics->library_end) & -OS_PAGE,
    };
    for (size_t i = 0; survey.error == 0 && i < census->areas->list.count; i++)
        if (census->areas->list.at[i].rss != 0)
            survey_area(&survey, i);
    free(survey.pieces.at);
    figures_init(figures);
    fill(&survey, figures);
    /* The areas of a process that ended meanwhile are cut short. */
    uint64_t entry;
    return survey.error == 0 && pread(pagemap->fd, &entry, sizeof entry, 0) <= 0 ? -ESRCH
                                                                                 : survey.error;
}

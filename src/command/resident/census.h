/* Where a ledger's blocks and mappings lie, page by page.
 *
 * It reads the cells as they are now and not as a snapshot has them, because the pages are read now
 * too, and because the blocks of earlier rounds take up memory like any other. */
#pragma once

#include "command/resident/areas.h"
#include "command/resident/footprint.h"
#include "command/util/map.h"
#include "common/ledger/reader.h"

/* When sampling, the bytes are what the samples stand for, and may exceed a page. */
struct page {
    uint32_t live;
    uint32_t overhead;
    uint16_t blocks;
    uint16_t pinned; /* for the caller to fill */
};

enum claim_kind { CLAIM_PROGRAM, CLAIM_ALLOCATOR, CLAIM_LIVE, CLAIM_OVERHEAD };

/* Whole pages. */
struct claim {
    uintptr_t start;
    uintptr_t end;
    enum claim_kind kind;
    uint64_t weight; /* of a block: see sampling.h */
};

typedef VECTOR(struct claim) claim_list;

/* Some neighbouring cells, and the addresses that their blocks lie between. */
struct stretch {
    uint32_t first;
    uint32_t end;
    struct footprint span;
};

struct census {
    const struct reader *reader;
    const struct areas *areas;
    enum heap_kind heap;
    uint64_t live;
    claim_list mappings; /* both in order */
    claim_list insides;  /* of large blocks; these pages have no struct page */
    VECTOR(struct stretch) stretches;
    struct map index;
    VECTOR(struct page *) sheets; /* the pages of 2 MiB each; NULL where none is resident */
    uint64_t latest_key;
    struct page *latest;
};

void census_take(struct census *census, const struct reader *reader, const struct areas *areas,
                 enum heap_kind heap);
void census_free(struct census *census);

/* NULL for a page that holds no block. */
struct page *census_page(struct census *census, uintptr_t address);
bool census_any_page(struct census *census, uintptr_t start, uintptr_t end);

/* Shares each page's pinned bytes evenly among its blocks, and adds them to their sites. */
void census_blame(struct census *census, uint64_t *by_site);

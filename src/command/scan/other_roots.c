/* Finds the roots that belong to no module and no thread: the loader's blocks, the program's own
 * mappings, and blocks inherited at a fork. */
#include "command/scan/root_search.h"

#include "common/base/text.h"

#include <sys/stat.h>

typedef void gap_callback(struct root_search *search, uint64_t start, uint64_t end);

/* Calls back for each part of `span` that `taken` does not cover. `*next` is the place reached in
 * `taken`, so spans must come in rising order. */
static void for_each_gap(struct root_search *search, struct range span, const struct ranges *taken,
                         size_t *next, gap_callback *callback)
{
    for (; *next < taken->list.count && taken->list.at[*next].start < span.end; ++*next) {
        const struct range *range = &taken->list.at[*next];
        if (span.start < range->start)
            callback(search, span.start, range->start);
        span.start = MAX(span.start, range->end);
        if (range->end > span.end)
            break;
    }
    if (span.start < span.end)
        callback(search, span.start, span.end);
}

static void add_mapped_roots(struct root_search *search, uint64_t start, uint64_t end)
{
    graph_add_roots(&search->graph, search->memory, start, end, HOLDER_MAPPING);
}

static void add_inherited_roots(struct root_search *search, uint64_t start, uint64_t end)
{
    for (struct words words = {.next = start, .end = end};
         host_memory_next(search->memory, &words);)
        for (size_t i = 0; i < words.count; i++)
            graph_add_root(&search->graph, root_search_find_block(search, words.at[i]),
                           HOLDER_INHERITED);
}

static bool may_hold_pointers(const struct maps_entry *region, uint64_t ledger)
{
    static const char *const memories[] = {
        "/dev/zero", "/dev/shm/", "/memfd:", "/SYSV", "[anon", "/anon_hugepage"};
    if (!region->shared)
        return !maps_is_ours(region) && (region->writable || maps_is_written(region));
    for (size_t i = 0; i < COUNT_OF(memories); i++)
        if (text_starts_with(region->path, memories[i]))
            return region->writable && region->inode != ledger;
    return false;
}

static void add_unclaimed_memory(struct root_search *search)
{
    struct stat ledger = {0};
    fstat(search->reader->fd, &ledger);
    size_t next = 0;
    for (size_t i = 0; i < search->memory->maps.count; i++) {
        const struct maps_entry *region = &search->memory->maps.at[i];
        if (may_hold_pointers(region, ledger.st_ino))
            for_each_gap(search, (struct range){region->start, region->end, 0}, &search->claimed,
                         &next, add_mapped_roots);
    }
}

static void claim(struct root_search *search, uint64_t start, uint64_t end)
{
    ranges_add(&search->claimed, start, end, 0);
}

static void add_recorded_mapping(void *argument, const struct live_block *mapping)
{
    ranges_add(argument, mapping->address, mapping->address + mapping->size, 0);
}

/* A mapping of the program's can look like the allocator's. So one that the ledger has recorded,
 * and in which no block starts, is left unclaimed. */
static void claim_heaps(struct root_search *search)
{
    struct ranges recorded = {0};
    reader_visit_blocks(search->reader, CELL_MAPPING, add_recorded_mapping, &recorded);
    size_t kept = 0;
    for (size_t i = 0; i < recorded.list.count; i++)
        if (graph_count_to(&search->graph, recorded.list.at[i].start - 1) ==
            graph_count_to(&search->graph, recorded.list.at[i].end - 1))
            recorded.list.at[kept++] = recorded.list.at[i];
    recorded.list.count = kept;
    ranges_merge(&recorded);
    size_t next = 0;
    for (size_t i = 0; i < search->heaps.list.count; i++)
        for_each_gap(search, search->heaps.list.at[i], &recorded, &next, claim);
    free(recorded.list.at);
}

static bool is_site_in_loader(const struct root_search *search, uint32_t site_index)
{
    const struct reader *reader = search->reader;
    const struct ledger_site *site = reader_record(reader, LEDGER_SITES, site_index);
    const struct ledger_node *context =
        site != NULL ? reader_record(reader, LEDGER_CONTEXTS, LOAD(&site->context)) : NULL;
    const struct ledger_node *frame =
        context != NULL ? reader_record(reader, LEDGER_FRAMES, LOAD(&context->key)) : NULL;
    size_t module = frame != NULL ? UNTRUSTED(frame->parent) & ~FRAME_GUESS : 0;
    return module != 0 && module <= search->module_count &&
           search->modules[module - 1].record->bias == search->loader_bias;
}

/* Blocks that the loader allocated count as roots. The lists that lead to them cannot be followed,
 * as they run through its records of libunwind, which are not in the ledger, and through the
 * descriptors of threads that have ended. */
static void add_loader_blocks(struct root_search *search)
{
    size_t site_count = MAX(search->reader->counts[LEDGER_SITES], SITE_UNKNOWN + 1U);
    bool *by_loader = NEW(bool, site_count);
    for (uint32_t site = 1; site < site_count; site++)
        by_loader[site] = is_site_in_loader(search, site);
    for (uint32_t block = 0; block < search->graph.blocks.list.count; block++)
        if (by_loader[graph_site(&search->graph, block)])
            graph_add_root(&search->graph, block, HOLDER_LOADER);
    free(by_loader);
}

void other_roots_find(struct root_search *search)
{
    add_loader_blocks(search);
    for (size_t i = 0; i < SCAN_OWN_BLOCKS; i++) {
        uint64_t start = search->info.own_blocks[i].start;
        graph_add_roots(&search->graph, search->memory, start,
                        start + search->info.own_blocks[i].size, HOLDER_LOADER);
    }
    claim_heaps(search);
    ranges_merge(&search->claimed);
    add_unclaimed_memory(search);
    /* The blocks from before a fork are not in this ledger, and look like free memory. */
    size_t next = 0;
    for (size_t i = 0; search->forked && i < search->heaps.list.count; i++)
        for_each_gap(search, search->heaps.list.at[i], &search->graph.blocks, &next,
                     add_inherited_roots);
}

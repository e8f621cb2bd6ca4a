/* The roots that belong to no module and no thread. */
#include "command/scan/survey.h"

#include "common/base/text.h"

#include <sys/stat.h>

typedef void gap_visitor(struct survey *survey, uint64_t start, uint64_t end);

/* Visits what `taken` leaves of a span. Spans must come in order, with the same `*next`. */
static void visit_gaps(struct survey *survey, struct range span, const struct ranges *taken,
                       size_t *next, gap_visitor *visit)
{
    for (; *next < taken->list.count && taken->list.at[*next].start < span.end; ++*next) {
        const struct range *range = &taken->list.at[*next];
        if (span.start < range->start)
            visit(survey, span.start, range->start);
        span.start = MAX(span.start, range->end);
        if (range->end > span.end)
            break;
    }
    if (span.start < span.end)
        visit(survey, span.start, span.end);
}

static void hold_mapped(struct survey *survey, uint64_t start, uint64_t end)
{
    graph_hold_from(&survey->graph, survey->space, start, end, HOLDER_MAPPING);
}

static void hold_inherited(struct survey *survey, uint64_t start, uint64_t end)
{
    for (struct words words = {.next = start, .end = end}; space_next(survey->space, &words);)
        for (size_t i = 0; i < words.count; i++)
            graph_hold(&survey->graph, survey_find_unless_chunk(survey, words.at[i]),
                       HOLDER_INHERITED);
}

static bool may_hold_pointers(const struct area *area, uint64_t ledger)
{
    static const char *const memories[] = {
        "/dev/zero", "/dev/shm/", "/memfd:", "/SYSV", "[anon", "/anon_hugepage"};
    if (!area->shared)
        return !area->ours && (area->writable || area->written);
    for (size_t i = 0; i < COUNT_OF(memories); i++)
        if (text_starts_with(area->path, memories[i]))
            return area->writable && area->inode != ledger;
    return false;
}

static void hold_unclaimed(struct survey *survey)
{
    struct stat ledger = {0};
    fstat(survey->reader->fd, &ledger);
    size_t next = 0;
    for (size_t i = 0; i < survey->space->areas.count; i++) {
        const struct area *area = &survey->space->areas.at[i];
        if (may_hold_pointers(area, ledger.st_ino))
            visit_gaps(survey, (struct range){area->start, area->end, 0}, &survey->claimed, &next,
                       hold_mapped);
    }
}

static void claim(struct survey *survey, uint64_t start, uint64_t end)
{
    ranges_add(&survey->claimed, start, end, 0);
}

static void add_recorded_mapping(void *argument, const struct live_block *mapping)
{
    ranges_add(argument, mapping->address, mapping->address + mapping->size, 0);
}

/* A mapping of the program's can look like the allocator's, but the ledger may know better. */
static void claim_heaps(struct survey *survey)
{
    struct ranges recorded = {0};
    reader_visit_blocks(survey->reader, CELL_MAPPING, add_recorded_mapping, &recorded);
    size_t kept = 0;
    for (size_t i = 0; i < recorded.list.count; i++)
        if (graph_count_to(&survey->graph, recorded.list.at[i].start - 1) ==
            graph_count_to(&survey->graph, recorded.list.at[i].end - 1))
            recorded.list.at[kept++] = recorded.list.at[i];
    recorded.list.count = kept;
    ranges_merge(&recorded);
    size_t next = 0;
    for (size_t i = 0; i < survey->heaps.list.count; i++)
        visit_gaps(survey, survey->heaps.list.at[i], &recorded, &next, claim);
    free(recorded.list.at);
}

static bool is_loaders(const struct survey *survey, uint32_t site_index)
{
    const struct reader *reader = survey->reader;
    const struct ledger_site *site = reader_record(reader, LEDGER_SITES, site_index);
    const struct ledger_node *context =
        site != NULL ? reader_record(reader, LEDGER_CONTEXTS, LOAD(&site->context)) : NULL;
    const struct ledger_node *frame =
        context != NULL ? reader_record(reader, LEDGER_FRAMES, LOAD(&context->key)) : NULL;
    size_t module = frame != NULL ? UNTRUSTED(frame->parent) & ~FRAME_GUESS : 0;
    return module != 0 && module <= survey->module_count &&
           survey->modules[module - 1].record->bias == survey->loader_bias;
}

/* The loader's lists run through its records of libunwind, which are not in the ledger, and through
 * the descriptors of threads that have ended. */
static void hold_loaders_blocks(struct survey *survey)
{
    size_t site_count = MAX(survey->reader->counts[LEDGER_SITES], SITE_UNKNOWN + 1U);
    bool *by_loader = NEW(bool, site_count);
    for (uint32_t site = 1; site < site_count; site++)
        by_loader[site] = is_loaders(survey, site);
    for (uint32_t block = 0; block < survey->graph.blocks.list.count; block++)
        if (by_loader[graph_site(&survey->graph, block)])
            graph_hold(&survey->graph, block, HOLDER_LOADER);
    free(by_loader);
}

void survey_rest(struct survey *survey)
{
    hold_loaders_blocks(survey);
    for (size_t i = 0; i < SCAN_OWN_BLOCKS; i++) {
        uint64_t start = survey->facts.own_blocks[i].start;
        graph_hold_from(&survey->graph, survey->space, start,
                        start + survey->facts.own_blocks[i].size, HOLDER_LOADER);
    }
    claim_heaps(survey);
    ranges_merge(&survey->claimed);
    hold_unclaimed(survey);
    /* The blocks from before a fork are not in this ledger, and look like free memory. */
    size_t next = 0;
    for (size_t i = 0; survey->forked && i < survey->heaps.list.count; i++)
        visit_gaps(survey, survey->heaps.list.at[i], &survey->graph.blocks, &next, hold_inherited);
    graph_link(&survey->graph, survey->space, survey->uses_slack ? survey_measure(survey) : NULL);
}

#include "command/report/rows.h"

#include "command/util/terminal.h"
#include "common/base/hash.h"

#include <math.h>

enum { MOST_CALLS = 30000, MOST_ROWS = 80000 };
#define FIRST_THRESHOLD 1e-6

/* The whole tree. */
struct source {
    struct calls calls;
    uint32_t *leaves; /* by sample */
    uint32_t *sites;
    float *shares; /* by call: the largest among the sample types */
};

uint32_t rows_site_of(struct rows *rows, struct report *report, uint32_t stack)
{
    struct site site = lists_site_of(report, stack);
    uint32_t *slot = map_slot(&rows->site_numbers, lists_key_of(report, site));
    if (*slot == 0) {
        *VECTOR_ADD(&rows->sites) = site;
        *slot = (uint32_t)rows->sites.count;
    }
    return *slot - 1;
}

static void measure(struct source *source, const struct profile *profile, size_t type)
{
    size_t count = source->calls.list.count;
    double *sums = NEW(double, count);
    for (size_t i = 0; i < profile->samples.count; i++)
        sums[source->leaves[i]] += fabs((double)profile_values(profile, i)[type]);
    for (size_t i = count; i-- > 1;)
        sums[source->calls.list.at[i].parent] += sums[i];
    for (size_t i = 0; i < count && sums[0] > 0; i++)
        source->shares[i] = MAX(source->shares[i], (float)(sums[i] / sums[0]));
    free(sums);
}

static size_t count_calls(const struct source *source, double threshold)
{
    size_t count = 0;
    for (size_t i = 0; i < source->calls.list.count; i++)
        count += source->shares[i] >= threshold;
    return count;
}

static void prune(struct rows *rows, const struct source *source, struct profile *profile)
{
    text_id pruned = profile_text(profile, "[pruned]");
    calls_init(&rows->calls, profile);
    uint32_t *kept =
        NEW(uint32_t, source->calls.list.count); /* the call, or its nearest large caller */
    for (size_t i = 1; i < source->calls.list.count; i++) {
        struct call call = source->calls.list.at[i];
        kept[i] = source->shares[i] >= rows->threshold
                      ? calls_child(&rows->calls, kept[call.parent], call.name)
                      : kept[call.parent];
    }
    struct map numbers = {0};
    bool *seen = NEW(bool, profile->stacks.count);
    rows->list.count = rows->stack_count = rows->pruned_count = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.at[i];
        struct row row = {kept[source->leaves[i]], source->sites[i], sample.labels};
        bool small = source->shares[source->leaves[i]] < rows->threshold;
        if (small)
            row.call = calls_child(&rows->calls, calls_child(&rows->calls, row.call, pruned),
                                   rows->sites.at[row.site].function);
        rows->stack_count += !seen[sample.stack];
        rows->pruned_count += !seen[sample.stack] && small;
        seen[sample.stack] = true;
        uint32_t *slot =
            map_slot(&numbers, hash_step(hash_word(row.call), map_pair(row.site, row.labels)));
        if (*slot == 0) {
            *VECTOR_ADD(&rows->list) = row;
            *slot = (uint32_t)rows->list.count;
        }
        rows->by_sample[i] = *slot - 1;
    }
    map_free(&numbers);
    free(seen);
    free(kept);
}

void rows_build(struct rows *rows, struct report *report)
{
    struct profile *profile = report->profile;
    size_t count = profile->samples.count;
    *rows = (struct rows){.by_sample = NEW(uint32_t, count)};
    struct source source = {.leaves = NEW(uint32_t, count), .sites = NEW(uint32_t, count)};
    calls_init(&source.calls, profile);
    for (size_t i = 0; i < count; i++) {
        uint32_t stack = profile->samples.at[i].stack;
        source.sites[i] = rows_site_of(rows, report, stack);
        source.leaves[i] =
            stack != 0 ? calls_of_stack(&source.calls, 0, stack)
                       : calls_child(&source.calls, 0, rows->sites.at[source.sites[i]].function);
        if (i % 4096 == 0)
            terminal_progress("Adding up", i, count);
    }
    source.shares = NEW(float, source.calls.list.count);
    for (size_t type = 0; type < profile->types.count; type++)
        measure(&source, profile, type);

    for (;; rows->threshold = fmax(2 * rows->threshold, FIRST_THRESHOLD)) {
        if (count_calls(&source, rows->threshold) > MOST_CALLS)
            continue;
        prune(rows, &source, profile);
        if (rows->list.count <= MOST_ROWS || rows->threshold > 0.01)
            break;
        calls_free(&rows->calls);
    }
    calls_free(&source.calls);
    free(source.leaves);
    free(source.sites);
    free(source.shares);
    terminal_end_progress();
}

void rows_free(struct rows *rows)
{
    calls_free(&rows->calls);
    map_free(&rows->site_numbers);
    free(rows->sites.at);
    free(rows->list.at);
    free(rows->by_sample);
}

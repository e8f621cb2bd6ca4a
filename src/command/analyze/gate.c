#include "command/analyze/gate.h"

#include "command/analyze/leaks.h"
#include "command/profile/facts.h"
#include "command/profile/folder.h"
#include "command/profile/merge.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <string.h>

const struct gate_measure_info GATE_MEASURES[GATE_MEASURE_COUNT] = {
    {"leak", "bytes", "inuse_space"},
    {"peak", "bytes", "peak_space"},
    {"allocs", "count", "alloc_objects"},
};

void gate_add_problem(struct gate *gate, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *problem = memory_format_list(format, arguments);
    va_end(arguments);
    *VECTOR_ADD(&gate->problems) = terminal_escape(problem);
}

static int64_t total_of(const struct profile *profile, enum gate_measure measure)
{
    return profile_total(profile, profile_find_type(profile, GATE_MEASURES[measure].sample_type));
}

static void check_completeness(struct gate *gate, const char *process,
                               const struct profile *profile)
{
    FOR_EACH_FACT (fact, profile)
        if (fact_is_gap(fact, CLAIM_EXACT_TOTALS))
            gate_add_problem(gate, "the figures of %s are not exact: %s", process, fact->comment);
    enum trigger trigger = facts_trigger(profile);
    const char *refusal = facts_text(profile, FACT_SCAN_REFUSED);
    if (trigger != TRIGGER_EXIT && trigger != TRIGGER_ENDED)
        gate_add_problem(gate, "%s left no final profile", process);
    else if (!gate->limits[GATE_LEAK].is_set)
        return;
    else if (trigger == TRIGGER_ENDED && !facts_has(profile, FACT_EXECUTED))
        gate_add_problem(gate,
                         "%s was killed or ended without exit, so it could not be scanned;"
                         " --only leaves such a program out",
                         process);
    else if (!facts_support(profile, CLAIM_LEAKS))
        gate_add_problem(gate, "%s was not scanned: %s", process,
                         refusal != NULL ? refusal : "HEAPLEDGER_SCAN was turned off");
}

/* The text of the label `held_by` on blocks that a block from this stack points to. */
static text_id holder_name(const struct query *query, uint32_t stack)
{
    const char *function = profile_string(query->profile, query_site_of(query, stack).function);
    AUTO_FREE char *name =
        memory_format("%s%s", function, strchr(function, '(') != NULL ? "" : "()");
    return profile_text(query->profile, name);
}

/* As in LeakSanitizer, a block that is lost only through a suppressed one is suppressed too. Its
 * label names just its holder's function, so all that this function has lost must be suppressed. */
static void mark_suppressed(struct gate *gate, struct profile *profile, bool *suppressed)
{
    enum { ALL_SUPPRESSED = 1, NOT_ALL_SUPPRESSED };
    AUTO(query_free) struct query query = query_make(profile, 0, NULL);
    AUTO(map_free) struct map holders = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        uint32_t stack = profile->samples.at[i].stack;
        suppressed[i] = leaks_is_lost(profile, i) &&
                        suppressions_match(&gate->suppressions, profile, profile->samples.at[i]);
        if (strcmp(leaks_label(profile, i, "reach"), "lost") == 0) {
            uint32_t *state = map_slot(&holders, holder_name(&query, stack));
            *state = MAX(*state,
                         suppressed[i] ? (uint32_t)ALL_SUPPRESSED : (uint32_t)NOT_ALL_SUPPRESSED);
        }
    }
    for (size_t i = 0; i < profile->samples.count; i++)
        if (strcmp(leaks_label(profile, i, "reach"), "indirect") == 0)
            suppressed[i] |=
                map_find(&holders, profile_text(profile, leaks_label(profile, i, "held_by"))) ==
                ALL_SUPPRESSED;
}

/* Counts inherited blocks like the process's own, and no block that a relative has counted. */
static void count_each_block_once(struct profile *profile)
{
    static const char *const pairs[][2] = {{"inuse_objects", "inherited_objects"},
                                           {"inuse_space", "inherited_space"}};
    for (size_t pair = 0; pair < COUNT_OF(pairs); pair++) {
        int own = profile_find_type(profile, pairs[pair][0]);
        int inherited = profile_find_type(profile, pairs[pair][1]);
        for (size_t i = 0; own >= 0 && i < profile->samples.count; i++) {
            int64_t *values = profile_values(profile, i);
            if (inherited >= 0) {
                values[own] = profile_sum(values[own], values[inherited]);
                values[inherited] = 0;
            }
            values[own] = leaks_is_repeat(profile, i) ? 0 : values[own];
        }
    }
}

static void add_leaks(struct gate *gate, const char *path, const struct profile *profile)
{
    struct profile *lost =
        parts_add(&gate->leaks, memory_copy_string(path), folder_process_of(path));
    profile_init(lost);
    merge_profile(lost, profile, (struct merge_options){0});
    AUTO_FREE bool *suppressed = NEW(bool, lost->samples.count);
    mark_suppressed(gate, lost, suppressed);
    int space = profile_find_type(lost, "inuse_space");
    int objects = profile_find_type(lost, "inuse_objects");
    for (size_t i = 0; space >= 0 && objects >= 0 && i < lost->samples.count; i++) {
        gate->suppressed_bytes += suppressed[i] ? profile_values(lost, i)[space] : 0;
        if (suppressed[i] || !leaks_is_lost(lost, i))
            memset(profile_values(lost, i), 0, lost->types.count * sizeof(int64_t));
        else if (profile_values(lost, i)[space] == 0)
            gate->limits[GATE_LEAK].empty_blocks += profile_values(lost, i)[objects];
    }
    gate->limits[GATE_LEAK].value += total_of(lost, GATE_LEAK);
    if (objects < 0 || profile_total(lost, objects) == 0)
        parts_drop_last(&gate->leaks);
}

static void add_doubts(struct gate *gate, const char *process, struct profile *profile)
{
    int space = profile_find_type(profile, "inuse_space");
    int objects = profile_find_type(profile, "inuse_objects");
    size_t first = gate->doubts.count;
    for (size_t i = 0; space >= 0 && objects >= 0 && i < profile->samples.count; i++) {
        const char *holder = leaks_label(profile, i, "held_by");
        int64_t bytes = MAX(profile_values(profile, i)[space], profile_values(profile, i)[objects]);
        if (bytes == 0 ||
            (strcmp(holder, LEAKS_DOUBTFUL_HOLDER) != 0 &&
             !text_starts_with(holder, GATE_DOUBTFUL_FRAME)) ||
            suppressions_match(&gate->suppressions, profile, profile->samples.at[i]))
            continue;
        size_t at = first;
        while (at < gate->doubts.count && strcmp(gate->doubts.at[at].holder, holder) != 0)
            at++;
        if (at == gate->doubts.count)
            *VECTOR_ADD(&gate->doubts) =
                (struct gate_doubt){memory_copy_string(process), memory_copy_string(holder), 0};
        gate->doubts.at[at].bytes += bytes;
    }
}

static void keep_if_largest(struct gate *gate, enum gate_measure measure,
                            const struct profile *profile)
{
    struct profile *largest = &gate->limits[measure].largest;
    if (!gate->limits[measure].is_set ||
        (largest->types.count > 0 && total_of(profile, measure) <= total_of(largest, measure)))
        return;
    profile_free(largest);
    profile_init(largest);
    merge_profile(largest, profile, (struct merge_options){0});
}

void gate_add_profile(void *argument, const char *path, struct profile *profile)
{
    struct gate *gate = argument;
    AUTO_FREE char *process = folder_process_of(path);
    check_completeness(gate, process, profile);
    *VECTOR_ADD(&gate->processes) = lifetimes_read(profile);
    gate->limits[GATE_ALLOCS].value += total_of(profile, GATE_ALLOCS);
    gate->executed += facts_has(profile, FACT_EXECUTED);
    keep_if_largest(gate, GATE_PEAK, profile);
    keep_if_largest(gate, GATE_ALLOCS, profile);
    if (gate->limits[GATE_LEAK].is_set) {
        count_each_block_once(profile);
        add_doubts(gate, process, profile);
        add_leaks(gate, path, profile);
    }
}

bool gate_is_exceeded(const struct gate_limit *limit)
{
    return limit->is_set && (uint64_t)(limit->value + limit->empty_blocks) > limit->max;
}

/* A doubt matters only if the verdict could turn on it. */
static void judge_doubts(struct gate *gate)
{
    struct gate_limit worst = gate->limits[GATE_LEAK];
    VECTOR_FOR_EACH (doubt, &gate->doubts)
        worst.value += doubt->bytes;
    if (!gate_is_exceeded(&worst))
        return;
    VECTOR_FOR_EACH (doubt, &gate->doubts)
        if (text_starts_with(doubt->holder, GATE_DOUBTFUL_FRAME))
            gate_add_problem(gate,
                             "in %s, a buffer in a stack frame may hide a leak of up to %" PRId64
                             " B, held by %s; build with -g, zero the buffer or return from main",
                             doubt->process, doubt->bytes, doubt->holder);
        else
            gate_add_problem(gate,
                             "%s was forked, and memory that it inherited may hide a leak of up to "
                             "%" PRId64 " B; --only leaves such a program out",
                             doubt->process, doubt->bytes);
}

void gate_judge(struct gate *gate)
{
    judge_doubts(gate);
    gate->limits[GATE_PEAK].value = lifetimes_joint_peak(gate->processes);
    gate->has_passed = gate->problems.count == 0;
    for (size_t i = 0; i < GATE_MEASURE_COUNT; i++)
        gate->has_passed &= !gate_is_exceeded(&gate->limits[i]);
}

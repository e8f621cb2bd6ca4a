#include "command/analyze/gate.h"

#include "command/analyze/leaks.h"
#include "command/profile/merge.h"
#include "command/source/folder.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#include <string.h>

const struct gate_measure GATE_MEASURES[MEASURES] = {
    {"leak", "bytes", "inuse_space"},
    {"peak", "bytes", "peak_space"},
    {"allocs", "count", "alloc_objects"},
};

void gate_add_problem(struct gate *gate, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *problem = memory_format_list(format, arguments);
    va_end(arguments);
    *VECTOR_ADD(&gate->problems) = terminal_escape(problem);
    free(problem);
}

static int64_t total_of(const struct profile *profile, enum measure measure)
{
    return profile_total(profile, profile_find_type(profile, GATE_MEASURES[measure].type));
}

static void look_for_gaps(struct gate *gate, const char *process, const struct profile *profile)
{
    static const char *const gaps[] = {"lost_records", "warning", "stopped", "recording", "sample"};
    for (size_t i = 0; i < profile->comments.count; i++) {
        const char *comment = profile_string(profile, profile->comments.at[i]);
        for (size_t j = 0; j < COUNT_OF(gaps) && comment[0] != '#'; j++) {
            const char *value = profile_comment_value(comment, gaps[j]);
            if (value != NULL && !text_starts_with(value, "no allocation"))
                gate_add_problem(gate, "the figures of %s are not exact: %s", process, comment);
        }
    }
    const char *trigger = profile_find_comment(profile, "trigger");
    const char *scan = profile_find_comment(profile, "scan");
    if (trigger == NULL || (strcmp(trigger, "exit") != 0 && strcmp(trigger, "ended") != 0))
        gate_add_problem(gate, "%s left no final profile", process);
    else if (!gate->limits[MEASURE_LEAK].is_set)
        return;
    else if (profile_find_comment(profile, "executed") != NULL)
        gate->executed++;
    else if (strcmp(trigger, "ended") == 0)
        gate_add_problem(gate,
                         "%s was killed or ended without exit, as in daemon(), so it could not be "
                         "scanned; --only leaves such a program out",
                         process);
    else if (scan == NULL || strcmp(scan, "done") != 0)
        gate_add_problem(gate, "%s was not scanned: %s", process,
                         scan != NULL ? scan : "HEAPLEDGER_SCAN was turned off");
}

/* As the label held_by has it. */
static text_id holder_name(const struct query *query, uint32_t stack)
{
    const char *function = profile_string(query->profile, query_site_of(query, stack).function);
    char *name = memory_format("%s%s", function, strchr(function, '(') != NULL ? "" : "()");
    text_id text = profile_text(query->profile, name);
    free(name);
    return text;
}

/* What hangs from a suppressed block is suppressed with it, as in LeakSanitizer. */
static void mark_suppressed(struct gate *gate, struct profile *profile, bool *suppressed)
{
    enum { ALL_SUPPRESSED = 1, SOME_NOT };
    struct query query = query_make(profile, 0, NULL);
    struct map holders = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        uint32_t stack = profile->samples.at[i].stack;
        suppressed[i] =
            leaks_is_lost(profile, i) && suppressions_match(&gate->suppressions, profile, stack);
        if (strcmp(leaks_label(profile, i, "reach"), "lost") == 0) {
            uint32_t *state = map_slot(&holders, holder_name(&query, stack));
            *state = MAX(*state, suppressed[i] ? (uint32_t)ALL_SUPPRESSED : (uint32_t)SOME_NOT);
        }
    }
    for (size_t i = 0; i < profile->samples.count; i++)
        if (strcmp(leaks_label(profile, i, "reach"), "indirect") == 0)
            suppressed[i] |=
                map_find(&holders, profile_text(profile, leaks_label(profile, i, "held_by"))) ==
                ALL_SUPPRESSED;
    map_free(&holders);
    query_free(&query);
}

static void take_leaks(struct gate *gate, const char *path, const struct profile *profile)
{
    struct profile *lost =
        parts_add(&gate->leaks, memory_copy_string(path), folder_process_of(path));
    profile_init(lost);
    merge_profile(lost, profile, (struct merge_options){0});
    bool *suppressed = NEW(bool, lost->samples.count);
    mark_suppressed(gate, lost, suppressed);
    int space = profile_find_type(lost, "inuse_space");
    for (size_t i = 0; space >= 0 && i < lost->samples.count; i++) {
        gate->suppressed += suppressed[i] ? profile_values(lost, i)[space] : 0;
        if (suppressed[i] || !leaks_is_lost(lost, i))
            memset(profile_values(lost, i), 0, lost->types.count * sizeof(int64_t));
    }
    free(suppressed);
    gate->limits[MEASURE_LEAK].found += total_of(lost, MEASURE_LEAK);
    if (total_of(lost, MEASURE_LEAK) == 0)
        parts_drop_last(&gate->leaks);
}

static void keep_if_larger(struct profile *kept, const struct profile *profile,
                           enum measure measure)
{
    if (kept->types.count > 0 && total_of(profile, measure) <= total_of(kept, measure))
        return;
    profile_free(kept);
    profile_init(kept);
    merge_profile(kept, profile, (struct merge_options){0});
}

void gate_take(void *argument, const char *path, struct profile *profile)
{
    struct gate *gate = argument;
    char *process = folder_process_of(path);
    look_for_gaps(gate, process, profile);
    free(process);
    *VECTOR_ADD(&gate->lives) =
        (struct gate_life){profile_start(profile), profile->time, total_of(profile, MEASURE_PEAK)};
    gate->limits[MEASURE_ALLOCS].found += total_of(profile, MEASURE_ALLOCS);
    gate->forked += profile_find_comment(profile, "scan_limit") != NULL;
    if (gate->limits[MEASURE_LEAK].is_set)
        take_leaks(gate, path, profile);
    if (gate->limits[MEASURE_PEAK].is_set)
        keep_if_larger(&gate->largest, profile, MEASURE_PEAK);
    if (gate->limits[MEASURE_ALLOCS].is_set)
        keep_if_larger(&gate->busiest, profile, MEASURE_ALLOCS);
}

/* The largest sum of the peaks of processes that lived at one time. */
static int64_t joint_peak(const struct gate *gate)
{
    int64_t largest = 0;
    for (size_t i = 0; i < gate->lives.count; i++) {
        int64_t moment = gate->lives.at[i].from;
        int64_t sum = 0;
        for (size_t j = 0; j < gate->lives.count; j++)
            sum += gate->lives.at[j].from <= moment && moment <= gate->lives.at[j].to
                       ? gate->lives.at[j].peak
                       : 0;
        largest = MAX(largest, sum);
    }
    return largest;
}

bool gate_is_exceeded(const struct gate_limit *limit)
{
    return limit->is_set && (uint64_t)limit->found > limit->most;
}

bool gate_judge(struct gate *gate)
{
    gate->limits[MEASURE_PEAK].found = joint_peak(gate);
    bool passed = gate->problems.count == 0;
    for (size_t i = 0; i < MEASURES; i++)
        passed &= !gate_is_exceeded(&gate->limits[i]);
    return passed;
}

void gate_free(struct gate *gate)
{
    while (gate->leaks.count > 0)
        parts_drop_last(&gate->leaks);
    for (size_t i = 0; i < gate->problems.count; i++)
        free(gate->problems.at[i]);
    free(gate->problems.at);
    free(gate->leaks.at);
    free(gate->lives.at);
    profile_free(&gate->largest);
    profile_free(&gate->busiest);
    suppressions_free(&gate->suppressions);
}

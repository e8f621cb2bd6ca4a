#include "cli/gate.h"

#include "base/text.h"
#include "profile/merge.h"
#include "report/leaks.h"
#include "report/markup.h"
#include "report/text.h"
#include "source/folder.h"
#include "util/terminal.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_PROBLEMS = 10, TOP_SITES = 5 };

static const struct {
    const char *name;
    const char *unit;
    const char *type;
} MEASURED[MEASURES] = {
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
    return profile_total(profile, profile_find_type(profile, MEASURED[measure].type));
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
static text_id holder_name(struct report *report, uint32_t stack)
{
    const char *function = profile_string(report->profile, lists_site_of(report, stack).function);
    char *name = memory_format("%s%s", function, strchr(function, '(') != NULL ? "" : "()");
    text_id text = profile_text(report->profile, name);
    free(name);
    return text;
}

/* What hangs from a suppressed block is suppressed with it, as in LeakSanitizer. */
static void mark_suppressed(struct gate *gate, struct profile *profile, bool *suppressed)
{
    enum { ALL_SUPPRESSED = 1, SOME_NOT };
    struct report report;
    report_init(&report, profile, 0, &(struct blame_options){0});
    struct map holders = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        uint32_t stack = profile->samples.at[i].stack;
        suppressed[i] =
            suspects_is_lost(profile, i) && suppressions_match(&gate->suppressions, profile, stack);
        if (strcmp(suspects_label(profile, i, "reach"), "lost") == 0) {
            uint32_t *state = map_slot(&holders, holder_name(&report, stack));
            *state = MAX(*state, suppressed[i] ? (uint32_t)ALL_SUPPRESSED : (uint32_t)SOME_NOT);
        }
    }
    for (size_t i = 0; i < profile->samples.count; i++)
        if (strcmp(suspects_label(profile, i, "reach"), "indirect") == 0)
            suppressed[i] |=
                map_find(&holders, profile_text(profile, suspects_label(profile, i, "held_by"))) ==
                ALL_SUPPRESSED;
    map_free(&holders);
    report_free(&report);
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
        if (suppressed[i] || !suspects_is_lost(lost, i))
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

static bool is_exceeded(const struct gate_limit *limit)
{
    return limit->is_set && (uint64_t)limit->found > limit->most;
}

static void open_report(struct report *report, struct profile *profile, enum measure measure,
                        FILE *output)
{
    report_init(report, profile, profile_find_type(profile, MEASURED[measure].type),
                &(struct blame_options){0});
    report->output = output;
    report->colour = terminal_has_colour(output);
}

static void write_leaks(struct gate *gate, FILE *output, bool json)
{
    for (size_t i = 0; i < gate->leaks.count; i++) {
        struct part *part = &gate->leaks.at[i];
        char *process = terminal_escape(part->process);
        struct report report;
        struct suspects suspects;
        open_report(&report, &part->profile, MEASURE_LEAK, output);
        suspects_find(&suspects, &report);
        if (json) {
            report.top = SIZE_MAX;
            fputs(i > 0 ? ",\n{\"process\":" : "\n{\"process\":", output);
            markup_json(output, process);
            fputs(",\"lost\":", output);
            leaks_put_losses(&report, &suspects.lost);
            fputc('}', output);
        } else {
            text_heading(&report, "Lost in ", process);
            leaks_print_losses(&report, &suspects.lost);
        }
        suspects_free(&suspects);
        report_free(&report);
        free(process);
    }
}

static void print_sites(struct profile *profile, enum measure measure, FILE *output,
                        const char *heading)
{
    struct report report;
    open_report(&report, profile, measure, output);
    report.top = TOP_SITES;
    text_sites(&report, heading);
    report_free(&report);
}

static void write_text(struct gate *gate, FILE *output, bool passed)
{
    if (is_exceeded(&gate->limits[MEASURE_LEAK]))
        write_leaks(gate, output, false);
    if (is_exceeded(&gate->limits[MEASURE_PEAK]))
        print_sites(&gate->largest, MEASURE_PEAK, output, "Top sites at the highest peak");
    if (is_exceeded(&gate->limits[MEASURE_ALLOCS]))
        print_sites(&gate->busiest, MEASURE_ALLOCS, output,
                    "Top sites in the process that allocated most often");
    fprintf(output, "\nheapledger: check %s, over %zu process%s\n", passed ? "passed" : "FAILED",
            gate->lives.count, gate->lives.count == 1 ? "" : "es");
    for (size_t i = 0; i < MEASURES && gate->lives.count > 0; i++) {
        const struct gate_limit *limit = &gate->limits[i];
        struct figure found = amount_figure(limit->found, MEASURED[i].unit);
        struct figure most = amount_figure((int64_t)limit->most, MEASURED[i].unit);
        if (is_exceeded(limit) && strcmp(found.text, most.text) == 0) {
            snprintf(found.text, sizeof found.text, "%" PRId64 " B", limit->found);
            snprintf(most.text, sizeof most.text, "%" PRIu64 " B", limit->most);
        }
        if (limit->is_set)
            fprintf(output, "  %-7s%-7s%s, of at most %s%s\n", MEASURED[i].name,
                    is_exceeded(limit)         ? "FAILED"
                    : gate->problems.count > 0 ? "?"
                                               : "ok",
                    found.text, most.text,
                    i == MEASURE_PEAK && gate->lives.count > 1
                        ? " (adding the peaks of processes that overlapped)"
                        : "");
    }
    for (size_t i = 0; i < MIN(gate->problems.count, (size_t)MOST_PROBLEMS); i++)
        fprintf(output, "  %s\n", gate->problems.at[i]);
    if (gate->problems.count > MOST_PROBLEMS)
        fprintf(output, "  (%zu more)\n", gate->problems.count - MOST_PROBLEMS);
    if (gate->forked != 0)
        fprintf(output, "  in %zu forked process%s, inherited memory may hide a leak\n",
                gate->forked, gate->forked == 1 ? "" : "es");
    if (gate->executed != 0)
        fprintf(output,
                "  %zu executed another program, so what they lost before that is not known\n",
                gate->executed);
    if (gate->suppressed != 0)
        fprintf(output, "  suppressed: %s\n", amount_figure(gate->suppressed, "bytes").text);
    for (size_t i = 0; i < gate->suppressions.list.count; i++) {
        char *pattern = terminal_escape(gate->suppressions.list.at[i].pattern);
        if (!gate->suppressions.list.at[i].used)
            fprintf(output, "  matched nothing: leak:%s\n", pattern);
        free(pattern);
    }
}

static void write_json(struct gate *gate, FILE *output, bool passed)
{
    fprintf(output, "{\"passed\":%s,\"processes\":%zu,\"suppressed\":%" PRId64 ",\"limits\":{",
            passed ? "true" : "false", gate->lives.count, gate->suppressed);
    for (size_t i = 0, count = 0; i < MEASURES; i++)
        if (gate->limits[i].is_set)
            fprintf(output, "%s\"%s\":{\"value\":%" PRId64 ",\"limit\":%" PRIu64 "}",
                    count++ > 0 ? "," : "", MEASURED[i].name, gate->limits[i].found,
                    gate->limits[i].most);
    fprintf(output, "},\"executed\":%zu,\"problems\":[", gate->executed);
    for (size_t i = 0; i < gate->problems.count; i++) {
        markup_comma(output, i);
        markup_json(output, gate->problems.at[i]);
    }
    fputs("],\"unused_suppressions\":[", output);
    for (size_t i = 0, count = 0; i < gate->suppressions.list.count; i++) {
        char *pattern = terminal_escape(gate->suppressions.list.at[i].pattern);
        if (!gate->suppressions.list.at[i].used) {
            markup_comma(output, count++);
            markup_json(output, pattern);
        }
        free(pattern);
    }
    fputs("],\"leaks\":[", output);
    write_leaks(gate, output, true);
    fputs("]}\n", output);
}

bool gate_finish(struct gate *gate, FILE *output, bool json)
{
    gate->limits[MEASURE_PEAK].found = joint_peak(gate);
    bool passed = gate->problems.count == 0;
    for (size_t i = 0; i < MEASURES; i++)
        passed &= !is_exceeded(&gate->limits[i]);
    (json ? write_json : write_text)(gate, output, passed);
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
    return passed;
}

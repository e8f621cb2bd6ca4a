#include "command/report/views/check.h"

#include "command/report/formats/text.h"
#include "command/report/markup.h"
#include "command/report/views/leaks.h"
#include "command/util/terminal.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_PROBLEMS = 10, TOP_SITES = 5 };

static void open_report(struct report *report, struct profile *profile, enum measure measure,
                        FILE *output)
{
    report_init(report, profile, profile_find_type(profile, GATE_MEASURES[measure].type),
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

void gate_write_text(struct gate *gate, FILE *output, bool passed)
{
    if (gate_is_exceeded(&gate->limits[MEASURE_LEAK]))
        write_leaks(gate, output, false);
    if (gate_is_exceeded(&gate->limits[MEASURE_PEAK]))
        print_sites(&gate->largest, MEASURE_PEAK, output, "Top sites at the highest peak");
    if (gate_is_exceeded(&gate->limits[MEASURE_ALLOCS]))
        print_sites(&gate->busiest, MEASURE_ALLOCS, output,
                    "Top sites in the process that allocated most often");
    fprintf(output, "\nheapledger: check %s, for %zu process%s\n", passed ? "passed" : "FAILED",
            gate->lives.count, gate->lives.count == 1 ? "" : "es");
    for (size_t i = 0; i < MEASURES && gate->lives.count > 0; i++) {
        const struct gate_limit *limit = &gate->limits[i];
        struct figure found = amount_figure(limit->found, GATE_MEASURES[i].unit);
        struct figure most = amount_figure((int64_t)limit->most, GATE_MEASURES[i].unit);
        if (gate_is_exceeded(limit) && strcmp(found.text, most.text) == 0) {
            snprintf(found.text, sizeof found.text, "%" PRId64 " B", limit->found);
            snprintf(most.text, sizeof most.text, "%" PRIu64 " B", limit->most);
        }
        if (limit->is_set)
            fprintf(output, "  %-7s%-7s%s; the limit is %s%s\n", GATE_MEASURES[i].name,
                    gate_is_exceeded(limit)    ? "FAILED"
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

void gate_write_json(struct gate *gate, FILE *output, bool passed)
{
    fprintf(output, "{\"passed\":%s,\"processes\":%zu,\"suppressed\":%" PRId64 ",\"limits\":{",
            passed ? "true" : "false", gate->lives.count, gate->suppressed);
    for (size_t i = 0, count = 0; i < MEASURES; i++)
        if (gate->limits[i].is_set)
            fprintf(output, "%s\"%s\":{\"value\":%" PRId64 ",\"limit\":%" PRIu64 "}",
                    count++ > 0 ? "," : "", GATE_MEASURES[i].name, gate->limits[i].found,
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

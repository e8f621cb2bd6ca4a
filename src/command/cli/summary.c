#include "command/cli/summary.h"

#include "command/profile/pprof_read.h"
#include "command/report/console.h"
#include "command/report/views/leaks.h"
#include "command/report/views/roots.h"
#include "command/util/terminal.h"
#include "common/base/options.h"
#include "common/base/text.h"

#include <string.h>

enum { SITES_AT_PEAK = 6, SITES_AT_END = 3 };

struct notable {
    struct profile profile;
    char *path;
    double score;
};

struct summary {
    struct notable largest; /* by its peak */
    struct notable fastest; /* of the rest, by its growth */
    size_t count;
    int64_t allocations;
};

static bool is_of_heap(const struct profile *profile)
{
    return profile_find_type(profile, "peak_space") >= 0;
}

static const char *main_type(const struct profile *profile)
{
    return is_of_heap(profile) ? "peak_space" : profile_string(profile, profile->default_type);
}

static double growth_of(const struct profile *profile)
{
    double rate = 0;
    for (size_t i = 0; i < profile->findings.count; i++)
        rate += profile->findings.at[i].has_stopped ? 0 : profile->findings.at[i].rate;
    return rate;
}

/* Leaves the loser in `entrant`. */
static void compete(struct notable *holder, struct notable *entrant, double score)
{
    if (holder->path != NULL && score <= holder->score)
        return;
    struct notable loser = *holder;
    *holder = (struct notable){entrant->profile, entrant->path, score};
    *entrant = loser;
}

static void examine(void *argument, const char *path, struct profile *profile)
{
    struct summary *summary = argument;
    summary->count++;
    summary->allocations += profile_total(profile, profile_find_type(profile, "alloc_objects"));
    struct notable entrant = {*profile, memory_copy_string(path), 0};
    compete(&summary->largest, &entrant,
            (double)profile_total(profile, profile_find_type(profile, main_type(profile))));
    if (growth_of(&entrant.profile) > 0)
        compete(&summary->fastest, &entrant, growth_of(&entrant.profile));
    *profile = entrant.profile;
    free(entrant.path);
}

static void open_report(struct report *report, struct profile *profile, const char *type,
                        size_t top)
{
    *report = report_open(profile, MAX(profile_find_type(profile, type), 0), NULL, stderr);
    report->top = top;
}

static void print_sites(struct report *report, const char *heading)
{
    if (query_total(&report->query) != 0)
        console_sites(report, heading);
}

/* Returns whether it has mentioned a leak. */
static bool print_largest(struct profile *profile, bool with_leaks)
{
    struct report report;
    open_report(&report, profile, main_type(profile), SITES_AT_PEAK);
    console_summary(&report);
    if (!is_of_heap(profile)) {
        console_sites(&report, NULL);
        report_free(&report);
        return false;
    }
    print_sites(&report, "Top sites at the peak");
    report_free(&report);
    open_report(&report, profile, "inuse_space", SITES_AT_END);
    print_sites(&report, "Top sites still live");
    roots_text(&report, ROOTS_ONLY);
    bool leaks = with_leaks && leaks_mention(&report);
    report_free(&report);
    return leaks;
}

static char *quoted(const char *path)
{
    return terminal_quote(path + (text_starts_with(path, "./") ? 2 : 0));
}

static void print_other_events(const struct outcome *outcome, const char *first)
{
    const char *name = text_base_name(first);
    for (unsigned event = 0; event < EVENT_COUNT; event++) {
        char *path = memory_format("%.*s%s%s", (int)(name - first), first, EVENT_NAMES[event],
                                   strchr(name, '.'));
        struct profile profile = {0};
        if ((outcome->other_events >> event & 1) && pprof_read(path, &profile) == NULL) {
            struct report report;
            open_report(&report, &profile, main_type(&profile), SITES_AT_END);
            console_sites(&report, NULL);
            report_free(&report);
            char *shown = quoted(path);
            fprintf(stderr, "  in %s\n", shown);
            free(shown);
        }
        profile_free(&profile);
        free(path);
    }
}

static void print_summary(const struct outcome *outcome, struct summary *summary)
{
    fputs("\nheapledger: ", stderr);
    const char *type = main_type(&summary->largest.profile);
    if (summary->count > 1 && !is_of_heap(&summary->largest.profile))
        fprintf(stderr, "Of %zu processes, this one took the most time:\n", summary->count);
    else if (summary->count > 1)
        fprintf(stderr, "%zu processes made %s%s allocations. This one had the highest peak:\n",
                summary->count, amount_is_estimated(&summary->largest.profile) ? "about " : "",
                amount_figure(summary->allocations, "count").text);
    bool other_leaks = summary->fastest.score > growth_of(&summary->largest.profile);
    const char *leaking =
        print_largest(&summary->largest.profile, !other_leaks) ? summary->largest.path : NULL;
    if (other_leaks) {
        struct report report;
        open_report(&report, &summary->fastest.profile, "inuse_space", 1);
        fputs("\nIn another process:", stderr);
        leaks_mention(&report);
        report_free(&report);
        leaking = summary->fastest.path;
    }
    print_other_events(outcome, summary->largest.path);
    char *path = quoted(summary->largest.path);
    fprintf(stderr, "\nProfile: %s\nNext:    heapledger report --type %s -o %s.html %s\n", path,
            type, is_of_heap(&summary->largest.profile) ? "heap" : type, path);
    free(path);
    if (leaking != NULL) {
        fprintf(stderr, "Leaks:   heapledger leaks %s\n", path = quoted(leaking));
        free(path);
    }
    if (summary->count > 1) {
        fprintf(stderr, "All:     heapledger report --type %s --by process %s%s\n", type,
                path = terminal_quote(outcome->folder),
                outcome->has_strangers ? "  # includes earlier runs" : "");
        free(path);
    }
}

static void print_absence(const char *ledger_folder)
{
    char *folder = terminal_quote(ledger_folder);
    terminal_complain("no profile was written%s%s",
                      ledger_folder[0] != '\0' ? "; try heapledger recover " : "",
                      ledger_folder[0] != '\0' ? folder : "");
    free(folder);
}

void summary_print(struct outcome *outcome, bool complete, const char *ledger_folder)
{
    struct summary summary = {0};
    outcome_visit(outcome, examine, &summary);
    if (summary.count > 0)
        print_summary(outcome, &summary);
    else if (complete)
        print_absence(ledger_folder);
    if (!complete)
        terminal_complain("some of its processes are still running; their profiles will be in %s",
                          outcome->tree->folder);
    profile_free(&summary.largest.profile);
    profile_free(&summary.fastest.profile);
    free(summary.largest.path);
    free(summary.fastest.path);
}

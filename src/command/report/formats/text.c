#include "command/report/formats/text.h"

#include "command/analyze/by_root.h"
#include "command/report/views/leaks.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_TITLE = 100, MOST_FRAMES = 12, TOP_PER_STACK = 2 };

const char *text_style(const struct report *report, enum style style)
{
    static const char *const codes[] = {"\033[0m",  "\033[1m",  "\033[2m",
                                        "\033[31m", "\033[36m", "\033[33m"};
    return report->colour ? codes[style] : "";
}

static void print_styled(const struct report *report, enum style style, const char *text)
{
    fprintf(report->output, "%s%s%s", text_style(report, style), text,
            text_style(report, STYLE_PLAIN));
}

void text_amount(const struct report *report, struct amount amount, int64_t whole)
{
    const char *unit = report->gauge.unit;
    struct figure figure = amount_describe(amount, unit, report->is_diff);
    /* The sign of an error takes two bytes and one column. */
    int width = (report->gauge.estimated ? 23 : 11) + (strstr(figure.text, "±") != NULL);
    enum style style = !report->is_diff ? STYLE_BOLD : amount.value > 0 ? STYLE_GREW : STYLE_SHRANK;
    fprintf(report->output, "%s%*s%s ", text_style(report, style), width, figure.text,
            text_style(report, STYLE_PLAIN));
    if (report->is_diff)
        fprintf(report->output, "%10s -> %-10s ", amount_figure(amount.base, unit).text,
                amount_figure(profile_sum(amount.base, amount.value), unit).text);
    else
        fprintf(report->output, "%5.1f%%  ",
                whole != 0 ? 100.0 * (double)amount.value / (double)whole : 0);
}

void text_site(const struct report *report, struct site site)
{
    char *name = blame_short_name(profile_string(report->profile, site.function));
    fputs(name, report->output);
    free(name);
    if (site.file != 0) {
        fprintf(report->output, "  %s%s", text_style(report, STYLE_FAINT),
                text_base_name(profile_string(report->profile, site.file)));
        if (site.line != 0)
            fprintf(report->output, ":%" PRIu32, site.line);
        fputs(text_style(report, STYLE_PLAIN), report->output);
    }
    fputc('\n', report->output);
}

static void print_group(const struct report *report, struct site group)
{
    fprintf(report->output, "%s\n", profile_string(report->profile, group.function));
}

void text_heading(const struct report *report, const char *heading, const char *model)
{
    fprintf(report->output, "\n%s%s%s%s\n", text_style(report, STYLE_BOLD), heading, model,
            text_style(report, STYLE_PLAIN));
}

static bool print_total(const struct report *report, const char *before, const char *name,
                        const char *after)
{
    int type = profile_find_type(report->profile, name);
    if (type < 0)
        return false;
    const char *unit = profile_string(report->profile, report->profile->types.at[type].unit);
    fputs(before, report->output);
    print_styled(report, STYLE_BOLD,
                 amount_describe(gauge_total(report->profile, type), unit, report->is_diff).text);
    fputs(after, report->output);
    return true;
}

void text_totals(struct report *report)
{
    const struct profile *profile = report->profile;
    const char *trigger = profile_find_comment(profile, "trigger");
    bool at_exit = trigger != NULL && strcmp(trigger, "exit") == 0;
    bool any = print_total(report, "  peak          ", "peak_space", "\n");
    if (print_total(report, at_exit ? "  live at exit  " : "  live          ", "inuse_space", "")) {
        bool is_one = profile_total(profile, profile_find_type(profile, "inuse_objects")) == 1;
        print_total(report, " in ", "inuse_objects", is_one ? " block" : " blocks");
        any = fputc('\n', report->output);
    }
    if (print_total(report, "  allocations   ", "alloc_objects", "")) {
        print_total(report, ", of ", "alloc_space", " in all");
        print_total(report, "; ", "temp_objects", " temporary");
        any = fputc('\n', report->output);
    }
    if (!any)
        print_total(report, "  total  ", report->gauge.name, "\n");
    for (size_t i = 0; i < profile->comments.count; i++) {
        const char *comment = profile_string(profile, profile->comments.at[i]);
        if (report_is_notice(comment) && profile_comment_value(comment, "sample") == NULL)
            fprintf(report->output, "  %s%s%s\n", text_style(report, STYLE_NOTICE), comment,
                    text_style(report, STYLE_PLAIN));
    }
    if (amount_is_estimated(profile))
        fprintf(report->output,
                "  Figures are estimates, from one sample in about %s; ± gives 95%% bounds.\n",
                amount_figure(profile->period, "bytes").text);
}

void text_summary(struct report *report)
{
    char *title = report_title(report);
    size_t length = text_fitting(title, LONGEST_TITLE);
    fprintf(report->output, "%s%.*s%s%s", text_style(report, STYLE_BOLD), (int)length, title,
            title[length] != '\0' ? "..." : "", text_style(report, STYLE_PLAIN));
    free(title);
    const char *pid = profile_find_comment(report->profile, "pid");
    const char *trigger = profile_find_comment(report->profile, "trigger");
    if (pid != NULL && trigger != NULL)
        fprintf(report->output, "  (pid %s, %s after %s)", pid,
                strcmp(trigger, "request") == 0 ? "still running" : trigger,
                amount_figure(report->profile->duration, "nanoseconds").text);
    fputc('\n', report->output);
    text_totals(report);
}

void text_entries(struct report *report, const struct list *list, int sign,
                  void (*print_entry)(const struct report *, struct site))
{
    int64_t whole = profile_total(report->profile, report->gauge.type);
    struct amount rest = {0};
    size_t count = 0;
    for (size_t i = 0; i < list->entries.count; i++) {
        const struct entry *entry = &list->entries.at[i];
        if (COMPARE(entry->amount.value, 0) * sign < 0)
            continue;
        if (count++ >= report->top) {
            amount_add(&rest, entry->amount);
            continue;
        }
        text_amount(report, entry->amount, whole);
        print_entry(report, entry->site);
    }
    if (count > report->top) {
        text_amount(report, rest, whole);
        fprintf(report->output, "(%zu more)\n", count - report->top);
    }
    if (count == 0)
        fputs("  none\n", report->output);
}

void text_sites(struct report *report, const char *heading)
{
    struct list sites = lists_sites(report);
    text_heading(report,
                 heading != NULL   ? heading
                 : report->is_diff ? "Sites that grew, by "
                                   : "Top sites by ",
                 heading != NULL ? "" : report->gauge.name);
    text_entries(report, &sites, report->is_diff, text_site);
    if (report->is_diff) {
        text_heading(report, "Sites that shrank", "");
        text_entries(report, &sites, -1, text_site);
    }
    free(sites.entries.at);
}

void text_callers(const struct report *report, uint32_t stack, int indent)
{
    size_t count;
    uint32_t *lines = lists_lines_of(report->profile, stack, &count);
    size_t first = 0;
    while (first < count && lines[first] + 1 != report->blame.lines[stack])
        first++;

    for (size_t i = first + 1; i < MIN(count, first + MOST_FRAMES); i++) {
        fprintf(report->output, "%*s", indent, "");
        text_site(report, lists_site_at(report, lines[i]));
    }
    if (count > first + MOST_FRAMES)
        fprintf(report->output, "%*s(%zu more callers)\n", indent, "", count - first - MOST_FRAMES);
    free(lines);
}

static void print_stack(struct report *report, const struct entry *entry, int64_t whole)
{
    text_amount(report, entry->amount, whole);
    text_site(report, entry->site);
    text_callers(report, entry->stack,
                 (report->gauge.estimated ? 26 : 14) + (report->is_diff ? 25 : 8));
}

static void print_stacks(struct report *report)
{
    struct list stacks = lists_stacks(report);
    int64_t whole = profile_total(report->profile, report->gauge.type);
    if (stacks.entries.count > 0)
        text_heading(report, report->is_diff ? "Stacks that changed most" : "Top stacks", "");
    for (size_t i = 0; i < MIN(stacks.entries.count, (report->top + 1) / TOP_PER_STACK); i++)
        print_stack(report, &stacks.entries.at[i], whole);
    free(stacks.entries.at);
}

static void print_functions(struct report *report)
{
    struct list functions = lists_functions(report);
    int64_t whole = profile_total(report->profile, report->gauge.type);
    if (functions.entries.count > 0)
        text_heading(report, "Functions: in itself, and with what it calls", "");
    for (size_t i = 0; i < MIN(functions.entries.count, report->top); i++) {
        text_amount(report, functions.entries.at[i].amount, whole);
        text_amount(report, functions.entries.at[i].cumulative, whole);
        text_site(report, functions.entries.at[i].site);
    }
    free(functions.entries.at);
}

static int format_text(struct report *report)
{
    text_summary(report);
    if (report->by != NULL) {
        struct list groups = lists_groups(report);
        text_heading(report, "By ", report->by);
        text_entries(report, &groups, 0, print_group);
        free(groups.entries.at);
    }
    text_sites(report, NULL);
    if (!report->is_diff)
        leaks_mention(report);
    rooted_print_figures(report, true);
    print_stacks(report);
    if (!report->is_diff)
        print_functions(report);
    return 0;
}

const struct format TEXT_FORMAT = {"text", ".txt", .write = format_text};

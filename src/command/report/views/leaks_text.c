#include "command/report/formats/text.h"
#include "command/report/views/leaks.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { INDENT = 15, MINOR_ENTRIES = 5 };

static struct figure bytes_of(int64_t bytes)
{
    return amount_figure(bytes, "bytes");
}

static struct figure time_of(int64_t nanoseconds)
{
    return amount_figure(nanoseconds, "nanoseconds");
}

/* By the hour where a second's worth would round to little. */
static struct figure rate_of(const struct finding *finding)
{
    bool slow = finding->rate < 10;
    struct figure figure;
    struct text text = TEXT_IN(figure.text);
    TEXT_JOIN(&text, finding->variance > 0.01 ? "~" : "+",
              bytes_of(llround(finding->rate * (slow ? 3600 : 1))).text, slow ? "/h" : "/s");
    return figure;
}

static void print_headline(struct report *report, const char *figure, struct site site)
{
    fprintf(report->output, "%s%*s%s  ", text_style(report, STYLE_BOLD), INDENT - 2, figure,
            text_style(report, STYLE_PLAIN));
    text_site(report, site);
}

static void print_levels(FILE *output, const struct finding *finding)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    double low = (double)finding->levels[0];
    double range = (double)finding->levels[FINDING_LEVELS - 1] - low;
    for (size_t i = 0; i < FINDING_LEVELS; i++) {
        double share = range > 0 ? ((double)finding->levels[i] - low) / range : 0;
        size_t highest = COUNT_OF(bars) - 1;
        fputs(bars[lround(fmin(fmax(share, 0), 1) * (double)highest)], output);
    }
}

static void print_holder(struct report *report, text_id holder)
{
    const char *name = profile_string(report->profile, holder);
    char *shortened = blame_short_name(name);
    if (strcmp(name, "lost") == 0)
        fputs("lost: nothing points to it", report->output);
    else
        fprintf(report->output, "held by %s%s",
                name[0] == '['              ? ""
                : strchr(name, '(') != NULL ? "blocks from "
                                            : "the global ",
                holder != 0 ? shortened : "[unknown]");
    free(shortened);
}

static void print_growth(struct report *report, const struct growth *growth)
{
    const struct finding *finding = &growth->finding;
    FILE *output = report->output;
    print_headline(report,
                   finding->has_stopped ? bytes_of(finding->gain).text : rate_of(finding).text,
                   growth->site);
    fprintf(output, "%*s", INDENT, "");
    print_levels(output, finding);
    if (finding->has_stopped) {
        fprintf(output, "  grew from %s to %s, of %s\n", time_of(finding->since).text,
                time_of(finding->until).text, time_of(finding->life).text);
        return;
    }
    fprintf(output, "  rose %" PRIu32 " times in the last %s, by %s in all\n", finding->steps,
            time_of((int64_t)((uint64_t)finding->life - (uint64_t)finding->since)).text,
            bytes_of(finding->gain).text);
    fprintf(
        output, "%*snow %s in %s block%s", INDENT, "",
        amount_describe((struct amount){finding->live, 0, finding->variance}, "bytes", false).text,
        amount_figure(finding->blocks, "count").text, finding->blocks == 1 ? "" : "s");
    if (growth->holder != 0) {
        fputs(", ", output);
        print_holder(report, growth->holder);
    }
    if (growth->lost != 0 && growth->lost != finding->live)
        fprintf(output, "; %s of it is lost", bytes_of(growth->lost).text);
    fputc('\n', output);
    text_callers(report, finding->stack, INDENT + 2);
}

static void print_loss(struct report *report, const struct loss *loss)
{
    print_headline(report, bytes_of(loss->bytes).text, loss->site);
    fprintf(report->output, "%*sin %s block%s", INDENT, "",
            amount_figure(loss->blocks, "count").text, loss->blocks == 1 ? "" : "s");
    if (loss->indirect_bytes != 0)
        fprintf(report->output, "; other lost blocks point to %s of it",
                bytes_of(loss->indirect_bytes).text);
    fputc('\n', report->output);
    text_callers(report, loss->stack, INDENT + 2);
}

static void print_rest(struct report *report, size_t count, size_t shown)
{
    if (count > shown)
        fprintf(report->output, "%*s(%zu more)\n", INDENT, "", count - shown);
}

void leaks_print_losses(struct report *report, const loss_list *losses)
{
    for (size_t i = 0; i < MIN(losses->count, report->top); i++)
        print_loss(report, &losses->at[i]);
    print_rest(report, losses->count, report->top);
}

static void print_growths(struct report *report, const char *heading, const growth_list *list,
                          size_t shown)
{
    text_heading(report, heading, "");
    for (size_t i = 0; i < MIN(list->count, shown); i++)
        print_growth(report, &list->at[i]);
    print_rest(report, list->count, shown);
}

/* A leak that began late looks like a burst until it has gone on for a while. */
static void print_unjudged(struct report *report, const loss_list *list)
{
    enum { SHARE = 20 };
    int64_t least = profile_total(report->profile, report->gauge.type) / SHARE;
    for (size_t i = 0; i < MIN(list->count, (size_t)MINOR_ENTRIES) && list->at[i].bytes >= least;
         i++) {
        if (i == 0)
            text_heading(report,
                         "Too new to judge: keep the load going for half as long as "
                         "the program has run",
                         "");
        print_headline(report, bytes_of(list->at[i].bytes).text, list->at[i].site);
    }
}

static const char *too_early(const struct profile *profile)
{
    return amount_is_estimated(profile)
               ? "  Too early to tell: growth needs ten seconds under load, and a dozen samples. "
                 "Wait, or sample more often.\n"
               : "  Too early to tell: profile the program for ten seconds or more, under load.\n";
}

static void print_trends(struct report *report, const struct suspects *suspects)
{
    print_growths(report, "Growing", &suspects->growing, report->top);
    if (suspects->growing.count == 0)
        fputs(
            suspects->by_trend[TREND_GROWING].value != 0
                ? "  The evidence is not in this file; see heapledger report --tag trend=growing\n"
            : suspects->by_trend[TREND_STEADY].value == 0 &&
                    suspects->by_trend[TREND_STARTUP].value == 0 &&
                    suspects->by_trend[TREND_UNKNOWN].value != 0
                ? too_early(report->profile)
                : "  none\n",
            report->output);
    if (suspects->stopped.count > 0)
        print_growths(report, "Grew, then stopped: a full cache, or a leak whose load has ended",
                      &suspects->stopped, MIN(report->top, (size_t)MINOR_ENTRIES));
    print_unjudged(report, &suspects->unjudged);
    text_heading(report, "Live bytes by trend", "");
    for (enum trend trend = TREND_GROWING; trend <= TREND_UNKNOWN; trend++)
        fprintf(report->output, "  %-9s%s\n", profile_trend_name(trend),
                amount_describe(suspects->by_trend[trend], "bytes", false).text);
}

static void print_scan(struct report *report, const struct suspects *suspects)
{
    text_heading(report, "Lost: nothing points to it", "");
    leaks_print_losses(report, &suspects->lost);
    if (suspects->lost.count == 0)
        fputs("  none\n", report->output);
    if (suspects->held.count > 0)
        text_heading(report, "Held", "");
    for (size_t i = 0; i < MIN(suspects->held.count, report->top); i++) {
        print_headline(report, bytes_of(suspects->held.at[i].bytes).text,
                       suspects->held.at[i].site);
        fprintf(report->output, "%*s", INDENT, "");
        print_holder(report, suspects->held.at[i].holder);
        fputc('\n', report->output);
    }
    print_rest(report, suspects->held.count, report->top);
}

void leaks_text(struct report *report)
{
    struct suspects suspects;
    suspects_find(&suspects, report);
    text_summary(report);
    print_trends(report, &suspects);
    if (suspects.is_scanned)
        print_scan(report, &suspects);
    else if (!amount_is_estimated(report->profile))
        fputs("\nTo see what is lost and who holds the rest, use heapledger dump --scan, or run "
              "--scan.\n",
              report->output);
    suspects_free(&suspects);
}

bool leaks_mention(struct report *report)
{
    struct suspects suspects;
    suspects_find(&suspects, report);
    if (suspects.growing.count > 0) {
        text_heading(report, suspects.growing.count > 1 ? "Growing fastest" : "Growing", "");
        print_headline(report, rate_of(&suspects.growing.at->finding).text,
                       suspects.growing.at->site);
    }
    if (suspects.is_scanned) {
        text_heading(report,
                     suspects.lost.count > 1   ? "Lost most"
                     : suspects.lost.count > 0 ? "Lost"
                                               : "Nothing is lost",
                     "");
        if (suspects.lost.count > 0)
            print_headline(report, bytes_of(suspects.lost.at->bytes).text, suspects.lost.at->site);
    }
    bool any = suspects.growing.count + suspects.lost.count > 0;
    suspects_free(&suspects);
    return any;
}

/* One self-contained page: the files in page/, and the data that page/model.js describes. */
#include "command/analyze/by_root.h"
#include "command/report/markup.h"
#include "command/report/rows.h"
#include "command/report/views/explain.h"
#include "command/report/views/leaks.h"

#include <inttypes.h>
#include <math.h>

#define ASSET(name, files)                                                                         \
    __asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection")
#define FILE_OF(name) ".incbin \"" PAGE_FOLDER "/" name "\"\n"

extern const char page_head[], page_style[], page_body[], page_script[];
ASSET(page_head, FILE_OF("head.html"));
ASSET(page_style, FILE_OF("style.css"));
ASSET(page_body, FILE_OF("body.html"));
ASSET(page_script, FILE_OF("model.js") FILE_OF("flame.js") FILE_OF("timeline.js")
                       FILE_OF("sites.js") FILE_OF("answers.js") FILE_OF("main.js"));

extern const char page_offline[], page_live_style[], page_live_script[];
ASSET(page_offline, FILE_OF("offline.html"));
ASSET(page_live_style, FILE_OF("live.css"));
ASSET(page_live_script, FILE_OF("live.js"));

struct page {
    struct report *report;
    FILE *output;
    struct rows rows;
    struct map name_numbers;
    VECTOR(text_id) names;
};

static uint32_t number_of(struct page *page, text_id name)
{
    uint32_t *slot = map_slot(&page->name_numbers, name);
    if (*slot == 0) {
        *VECTOR_ADD(&page->names) = name;
        *slot = (uint32_t)page->names.count;
    }
    return *slot - 1;
}

static void put_text(struct page *page, const char *before, text_id text)
{
    fputs(before, page->output);
    markup_json(page->output, profile_string(page->report->profile, text));
}

static void put_summary(struct page *page)
{
    const struct report *report = page->report;
    const struct profile *profile = report->profile;
    char *title = report_title(report);
    fputs("{\"title\":", page->output);
    markup_json(page->output, title);
    free(title);
    fprintf(page->output,
            ",\"isDiff\":%s,\"period\":%" PRId64 ",\"seconds\":%f,\"type\":%d,\"comments\":[",
            report->is_diff ? "true" : "false", report->gauge.estimated ? profile->period : 0,
            profile_seconds_at(profile, profile->time), report->gauge.type);
    for (size_t i = 0; i < profile->comments.count; i++) {
        put_text(page, i > 0 ? ",[" : "[", profile->comments.at[i]);
        fputs(report_is_notice(profile_string(profile, profile->comments.at[i])) ? ",true]"
                                                                                 : ",false]",
              page->output);
    }
    fprintf(page->output, "],\"stacks\":%zu,\"pruned\":%zu,\"threshold\":%g",
            page->rows.stack_count, page->rows.pruned_count, page->rows.threshold);
}

static void put_type(struct page *page, int type)
{
    const struct profile *profile = page->report->profile;
    struct gauge gauge;
    gauge_init(&gauge, profile, type);
    size_t count = page->rows.list.count;
    struct amount *amounts = NEW(struct amount, count);
    for (size_t i = 0; i < profile->samples.count; i++)
        amount_add(&amounts[page->rows.by_sample[i]], gauge_read(&gauge, i));
    put_text(page, "{\"name\":", profile->types.at[type].name);
    put_text(page, ",\"unit\":", profile->types.at[type].unit);
    fputs(",\"values\":[", page->output);
    for (size_t i = 0; i < count; i++)
        fprintf(page->output, "%s%" PRId64, i > 0 ? "," : "", amounts[i].value);
    fputs("],\"variances\":[", page->output);
    for (size_t i = 0; gauge.estimated && i < count; i++)
        fprintf(page->output, "%s%.6g", i > 0 ? "," : "", fmin(amounts[i].variance, 1e300));
    fputs("]}", page->output);
    free(amounts);
    gauge_free(&gauge);
}

static void put_label_sets(struct page *page)
{
    const struct profile *profile = page->report->profile;
    fputs(",\n\"labelSets\":[", page->output);
    for (uint32_t i = 0; i < profile->label_sets.items.count; i++) {
        size_t count;
        const struct label *labels = profile_label_set(profile, i, &count);
        fputs(i > 0 ? ",[" : "[", page->output);
        for (size_t j = 0; j < count; j++) {
            put_text(page, j > 0 ? ",[" : "[", labels[j].key);
            if (labels[j].text != 0)
                put_text(page, ",", labels[j].text);
            else
                fprintf(page->output, ",%" PRId64, labels[j].number);
            fputc(']', page->output);
        }
        fputc(']', page->output);
    }
    fputc(']', page->output);
}

static void put_history(struct page *page)
{
    const struct profile *profile = page->report->profile;
    fputs(",\n\"history\":[", page->output);
    for (size_t i = 0; i < profile->moments.count; i++) {
        const struct moment *moment = &profile->moments.at[i];
        fprintf(page->output,
                "%s{\"process\":%" PRIu32 ",\"seconds\":%f,\"total\":%" PRId64 ",\"shares\":[",
                i > 0 ? "," : "", moment->process, profile_seconds_at(profile, moment->time),
                moment->total);
        for (uint32_t j = 0; j < moment->share_count; j++) {
            struct share share = profile->shares.at[moment->first_share + j];
            fprintf(page->output, "%s[%" PRIu32 ",%" PRId64 "]", j > 0 ? "," : "",
                    rows_site_of(&page->rows, page->report, share.stack), share.bytes);
        }
        fputs("]}", page->output);
    }
    fputc(']', page->output);
}

static void put_tables(struct page *page)
{
    const struct rows *rows = &page->rows;
    fputs(",\n\"rows\":[", page->output);
    for (size_t i = 0; i < rows->list.count; i++)
        fprintf(page->output, "%s[%" PRIu32 ",%" PRIu32 ",%" PRIu32 "]", i > 0 ? "," : "",
                rows->list.at[i].call, rows->list.at[i].site, rows->list.at[i].labels);
    fprintf(page->output, "],\n\"calls\":[[0,%" PRIu32 "]",
            number_of(page, profile_text(page->report->profile, "all")));
    for (size_t i = 1; i < rows->calls.list.count; i++)
        fprintf(page->output, ",[%" PRIu32 ",%" PRIu32 "]", rows->calls.list.at[i].parent,
                number_of(page, rows->calls.list.at[i].name));
    fputs("],\n\"sites\":[", page->output);
    for (size_t i = 0; i < rows->sites.count; i++) {
        fprintf(page->output, "%s[%" PRIu32, i > 0 ? "," : "",
                number_of(page, rows->sites.at[i].function));
        put_text(page, ",", rows->sites.at[i].file);
        fprintf(page->output, ",%" PRIu32 "]", rows->sites.at[i].line);
    }
    fputs("],\n\"names\":[", page->output);
    for (size_t i = 0; i < page->names.count; i++) {
        char *shortened =
            blame_short_name(profile_string(page->report->profile, page->names.at[i]));
        put_text(page, i > 0 ? ",[" : "[", page->names.at[i]);
        fputc(',', page->output);
        markup_json(page->output, shortened);
        fputc(']', page->output);
        free(shortened);
    }
    fputc(']', page->output);
}

static void put_data(struct report *report, bool live)
{
    struct page page = {.report = report, .output = report->output};
    rows_build(&page.rows, report);
    put_summary(&page);
    if (live)
        fprintf(page.output, ",\"time\":%" PRId64, report->profile->time / (int64_t)SECOND);
    fputs(",\n\"types\":[", page.output);
    for (size_t i = 0; i < report->profile->types.count; i++) {
        markup_comma(page.output, i);
        put_type(&page, (int)i);
    }
    fputc(']', page.output);
    fputs(",\n\"leaks\":", page.output);
    leaks_json(report);
    fputs(",\n\"resident\":", page.output);
    explain_json(page.output, report->profile);
    rooted_json(report, false);
    put_label_sets(&page);
    put_history(&page);
    put_tables(&page);
    fputc('}', page.output);
    rows_free(&page.rows);
    map_free(&page.name_numbers);
    free(page.names.at);
}

/* The live page's security policy comes from the server, and lets it fetch its data. */
static void put_page(struct report *report, bool live)
{
    fprintf(report->output,
            "%s%s<style>\n%s%s</style>\n%s<script id=\"data\" type=\"application/json\">",
            page_head, live ? "" : page_offline, page_style, live ? page_live_style : "",
            page_body);
    put_data(report, live);
    fprintf(report->output, "</script>\n<script>\n%s%s</script>\n", page_script,
            live ? page_live_script : "");
}

static int format_html(struct report *report)
{
    put_page(report, false);
    return 0;
}

int format_live_page(struct report *report)
{
    put_page(report, true);
    return 0;
}

int format_live_data(struct report *report)
{
    put_data(report, true);
    return 0;
}

const struct format HTML_FORMAT = {"html", ".html", .write = format_html};

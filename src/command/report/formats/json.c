/* The fields are described in doc/commands.md. */
#include "command/report/formats/json.h"

#include "command/analyze/by_root.h"
#include "command/report/markup.h"
#include "command/report/views/explain.h"
#include "command/report/views/leaks.h"

#include <inttypes.h>

void json_text(const struct report *report, const char *before, text_id text)
{
    fputs(before, report->output);
    markup_json(report->output, profile_string(report->profile, text));
}

static void put_amount(const struct report *report, const char *key, struct amount amount)
{
    fprintf(report->output, "\"%s\":%" PRId64 ",\"error\":%" PRId64, key, amount.value,
            amount_error(amount));
    if (report->is_diff)
        fprintf(report->output, ",\"old\":%" PRId64 ",\"new\":%" PRId64, amount.base,
                profile_sum(amount.base, amount.value));
}

void json_site(const struct report *report, struct site site)
{
    json_text(report, "\"function\":", site.function);
    json_text(report, ",\"file\":", site.file);
    fprintf(report->output, ",\"line\":%" PRIu32, site.line);
}

static void put_site_entry(const struct report *report, const struct entry *entry)
{
    json_site(report, entry->site);
}

void json_frames(const struct report *report, uint32_t stack)
{
    size_t count;
    uint32_t *lines = lists_lines_of(report->profile, stack, &count);
    fputs("\"frames\":[", report->output);
    for (size_t i = 0; i < count; i++) {
        fputs(i > 0 ? ",{" : "{", report->output);
        json_site(report, lists_site_at(report, lines[i]));
        fputc('}', report->output);
    }
    fputc(']', report->output);
    free(lines);
}

void json_notices(FILE *output, const struct profile *profile)
{
    fputc('[', output);
    for (size_t i = 0, count = 0; i < profile->comments.count; i++) {
        const char *comment = profile_string(profile, profile->comments.at[i]);
        if (report_is_notice(comment)) {
            markup_comma(output, count++);
            markup_json(output, comment);
        }
    }
    fputc(']', output);
}

static void put_stack_entry(const struct report *report, const struct entry *entry)
{
    json_frames(report, entry->stack);
}

static void put_function_entry(const struct report *report, const struct entry *entry)
{
    json_text(report, "\"function\":", entry->site.function);
    fprintf(report->output, ",\"cumulative\":%" PRId64, entry->cumulative.value);
}

static void put_group_entry(const struct report *report, const struct entry *entry)
{
    json_text(report, "\"name\":", entry->site.function);
}

static void put_list(const struct report *report, const char *key, struct list list,
                     void (*put_entry)(const struct report *, const struct entry *))
{
    fprintf(report->output, ",\n\"%s\":[", key);
    for (size_t i = 0; i < MIN(list.entries.count, report->top); i++) {
        fputs(i > 0 ? ",\n{" : "\n{", report->output);
        put_entry(report, &list.entries.at[i]);
        fputc(',', report->output);
        put_amount(report, "value", list.entries.at[i].amount);
        fputc('}', report->output);
    }
    fputc(']', report->output);
    free(list.entries.at);
}

static void put_history(struct report *report)
{
    const struct profile *profile = report->profile;
    fputs(",\n\"history\":[", report->output);
    for (size_t i = 0; i < profile->moments.count; i++) {
        const struct moment *moment = &profile->moments.at[i];
        markup_comma(report->output, i);
        fprintf(report->output,
                "\n{\"process\":%" PRIu32 ",\"seconds\":%.3f,\"total\":%" PRId64 ",\"sites\":[",
                moment->process, profile_seconds_at(profile, moment->time), moment->total);
        for (uint32_t j = 0; j < MIN(moment->share_count, report->top); j++) {
            struct share share = profile->shares.at[moment->first_share + j];
            fputs(j > 0 ? ",{" : "{", report->output);
            json_site(report, lists_site_of(report, share.stack));
            fprintf(report->output, ",\"value\":%" PRId64 "}", share.bytes);
        }
        fputs("]}", report->output);
    }
    fputc(']', report->output);
}

static int format_json(struct report *report)
{
    const struct profile *profile = report->profile;
    FILE *output = report->output;
    json_text(report, "{\"type\":", profile->types.at[report->gauge.type].name);
    json_text(report, ",\"unit\":", profile->types.at[report->gauge.type].unit);
    fprintf(output, ",\"estimated\":%s,", report->gauge.estimated ? "true" : "false");
    put_amount(report, "total", gauge_total(profile, report->gauge.type));
    fputs(",\n\"totals\":{", output);
    for (size_t i = 0; i < profile->types.count; i++) {
        json_text(report, i > 0 ? "," : "", profile->types.at[i].name);
        fprintf(output, ":%" PRId64, profile_total(profile, (int)i));
    }
    fputs("},\n\"comments\":[", output);
    for (size_t i = 0; i < profile->comments.count; i++)
        json_text(report, i > 0 ? "," : "", profile->comments.at[i]);
    fputc(']', output);
    if (report->by != NULL)
        put_list(report, "groups", lists_groups(report), put_group_entry);
    put_list(report, "sites", lists_sites(report), put_site_entry);
    put_list(report, "stacks", lists_stacks(report), put_stack_entry);
    put_list(report, "functions", lists_functions(report), put_function_entry);
    rooted_json(report, true);
    put_history(report);
    fputs(",\n\"leaks\":", output);
    leaks_json(report);
    fputs(",\n\"resident\":", output);
    explain_json(output, report->profile);
    fputs("}\n", output);
    return 0;
}

const struct format JSON_FORMAT = {"json", ".json", .write = format_json};

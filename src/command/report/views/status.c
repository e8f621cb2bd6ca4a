#include "command/report/views/status.h"

#include "command/report/formats/json.h"
#include "command/report/formats/text.h"
#include "command/report/markup.h"
#include "command/util/terminal.h"
#include "common/base/options.h"
#include "common/base/values.h"

#include <inttypes.h>
#include <string.h>

enum form { FORM_TEXT, FORM_NUMBER, FORM_BYTES };

static const struct fact {
    const char *key;     /* of the comment, and in JSON */
    const char *heading; /* NULL: the summary has it, or it is only for JSON */
    enum form form;
} FACTS[] = {
    {"name", NULL, FORM_TEXT},
    {"command", NULL, FORM_TEXT},
    {"state", "state", FORM_TEXT},
    {"rss", "resident", FORM_BYTES},
    {"ledger", "ledger", FORM_BYTES},
    {"ledger_file", "ledger file", FORM_TEXT},
    {"lost_records", "lost records", FORM_NUMBER},
    {"dropped_samples", "dropped", FORM_NUMBER},
    {"failed_walks", "failed walks", FORM_NUMBER},
    {"allocator", "allocator", FORM_TEXT},
    {"dumper", "dumper", FORM_NUMBER},
    {"folder", "folder", FORM_TEXT},
    {"dumps", "dumps", FORM_NUMBER},
    {"latest", "latest", FORM_TEXT},
};

/* The value that the host was given, or else the default. The caller frees it. */
static char *setting_of(const struct profile *status, const struct option_spec *wanted)
{
    static struct options ignored;
    const char *value = wanted->default_value;
    size_t length = strlen(value);
    for (size_t i = 0; i < status->comments.count; i++) {
        const char *entry =
            profile_comment_value(profile_string(status, status->comments.at[i]), "setting");
        const char *equals =
            entry != NULL && text_starts_with(entry, OPTIONS_PREFIX) ? strchr(entry, '=') : NULL;
        if (equals == NULL)
            continue;
        char buffer[1];
        struct text complaint = TEXT_IN(buffer);
        const struct option_spec *spec;
        size_t its_length;
        const char *its = values_trim(equals + 1, &its_length);
        options_set_variable(&ignored, entry, &spec, &complaint);
        if (spec == wanted && its_length > 0) {
            value = its;
            length = its_length;
        }
    }
    return memory_format("%.*s", (int)length, value);
}

static void print_cgroup(FILE *output, const struct profile *status)
{
    const char *cgroup = profile_find_comment(status, "cgroup");
    char *rest;
    int64_t used = cgroup != NULL ? strtoll(cgroup, &rest, 10) : 0;
    if (cgroup != NULL && text_starts_with(rest, " of "))
        fprintf(output, "  %-14s%s of %s\n", "cgroup", amount_figure(used, "bytes").text,
                amount_figure(strtoll(rest + strlen(" of "), NULL, 10), "bytes").text);
}

void status_text(FILE *output, struct profile *status)
{
    struct report report;
    report_init(&report, status, 0, &(struct blame_options){0});
    report.output = output;
    report.colour = terminal_has_colour(output);
    text_summary(&report);
    report_free(&report);
    fputc('\n', output);
    for (const struct fact *fact = FACTS; fact != FACTS + COUNT_OF(FACTS); fact++) {
        const char *value = fact->heading != NULL ? profile_find_comment(status, fact->key) : NULL;
        if (value != NULL && fact->form == FORM_BYTES)
            fprintf(output, "  %-14s%s\n", fact->heading,
                    amount_figure(strtoll(value, NULL, 10), "bytes").text);
        else if (value != NULL)
            fprintf(output, "  %-14s%.*s\n", fact->heading,
                    (int)strcspn(value, fact->form == FORM_NUMBER ? " " : ""), value);
    }
    print_cgroup(output, status);
    fputs("\nSettings\n", output);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        char *value = setting_of(status, &OPTION_SPECS[i]);
        fprintf(output, "  %-14s%s\n", OPTION_SPECS[i].name, value);
        free(value);
    }
}

static void put_key(FILE *output, size_t index, const char *key)
{
    markup_comma(output, index);
    markup_json(output, key);
    fputc(':', output);
}

void status_json(FILE *output, const struct profile *status, pid_t pid)
{
    fprintf(output, "\"pid\":%d", pid);
    for (const struct fact *fact = FACTS; fact != FACTS + COUNT_OF(FACTS); fact++) {
        const char *value = profile_find_comment(status, fact->key);
        put_key(output, 1, fact->key);
        if (value == NULL)
            fputs("null", output);
        else if (fact->form == FORM_TEXT)
            markup_json(output, value);
        else
            fprintf(output, "%lld", strtoll(value, NULL, 10));
    }
    fprintf(output, ",\"seconds\":%.3f,\"estimated\":%s,\"totals\":{",
            profile_seconds_at(status, status->time),
            amount_is_estimated(status) ? "true" : "false");
    for (size_t i = 0; i < status->types.count; i++) {
        put_key(output, i, profile_string(status, status->types.at[i].name));
        fprintf(output, "%" PRId64, profile_total(status, (int)i));
    }
    fputs("},\"settings\":{", output);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        char *value = setting_of(status, &OPTION_SPECS[i]);
        put_key(output, i, OPTION_SPECS[i].name);
        markup_json(output, value);
        free(value);
    }
    fputs("},\"notices\":", output);
    json_notices(output, status);
}

#include "command/report/views/status.h"

#include "command/report/console.h"
#include "command/report/json_fields.h"
#include "common/base/options.h"
#include "common/base/values.h"

#include <inttypes.h>
#include <string.h>

static const struct status_row {
    const char *heading; /* NULL if the row is only in JSON */
    enum fact_kind kind;
    enum { AS_TEXT, AS_NUMBER, AS_BYTES } form;
} ROWS[] = {
    {NULL, FACT_NAME, AS_TEXT},
    {NULL, FACT_COMMAND, AS_TEXT},
    {"state", FACT_STATE, AS_TEXT},
    {"resident", FACT_RSS, AS_BYTES},
    {"ledger", FACT_LEDGER, AS_BYTES},
    {"ledger file", FACT_LEDGER_FILE, AS_TEXT},
    {"lost records", FACT_LOST_RECORDS, AS_NUMBER},
    {"dropped", FACT_DROPPED_SAMPLES, AS_NUMBER},
    {"failed walks", FACT_FAILED_WALKS, AS_NUMBER},
    {"allocator", FACT_ALLOCATOR, AS_TEXT},
    {"dumper", FACT_DUMPER, AS_NUMBER},
    {"folder", FACT_FOLDER, AS_TEXT},
    {"dumps", FACT_DUMPS, AS_NUMBER},
    {"latest", FACT_LATEST, AS_TEXT},
};

/* The value in the host's environment, or else the default. The caller frees it. */
static char *setting_of(const struct profile *status, const struct option_spec *wanted)
{
    static struct options ignored;
    const char *value = wanted->default_value;
    size_t length = strlen(value);
    FOR_EACH_FACT (fact, status) {
        const char *equals = strchr(fact->value, '=');
        if (fact->kind != FACT_SETTING || !text_starts_with(fact->value, OPTIONS_PREFIX) ||
            equals == NULL)
            continue;
        char buffer[1];
        struct text complaint = TEXT_IN(buffer);
        const struct option_spec *spec;
        size_t given_length;
        const char *given = values_trim(equals + 1, &given_length);
        options_set_variable(&ignored, fact->value, &spec, &complaint);
        if (spec == wanted && given_length > 0) {
            value = given;
            length = given_length;
        }
    }
    return memory_format("%.*s", (int)length, value);
}

void status_text(FILE *output, struct profile *status)
{
    AUTO(report_free) struct report report = report_open(status, 0, NULL, output);
    console_summary(&report);
    fputc('\n', output);
    for (const struct status_row *row = ROWS; row != ROWS + COUNT_OF(ROWS); row++) {
        const struct fact *fact = row->heading != NULL ? facts_find(status, row->kind) : NULL;
        if (fact != NULL && row->form == AS_NUMBER)
            fprintf(output, "  %-14s%" PRId64 "\n", row->heading, fact->number);
        else if (fact != NULL)
            fprintf(output, "  %-14s%s\n", row->heading,
                    row->form == AS_BYTES ? amount_figure(fact->number, "bytes").text
                                          : fact->value);
    }
    const struct fact *cgroup = facts_find(status, FACT_CGROUP);
    if (cgroup != NULL && cgroup->limit >= 0)
        fprintf(output, "  %-14s%s of %s\n", "cgroup", amount_figure(cgroup->number, "bytes").text,
                amount_figure(cgroup->limit, "bytes").text);
    fputs("\nSettings\n", output);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        AUTO_FREE char *value = setting_of(status, &OPTION_SPECS[i]);
        fprintf(output, "  %-14s%s\n", OPTION_SPECS[i].name, value);
    }
}

void status_json(struct json *json, const struct profile *status, pid_t pid)
{
    json_int(json, "pid", pid);
    for (const struct status_row *row = ROWS; row != ROWS + COUNT_OF(ROWS); row++) {
        if (row->form == AS_TEXT)
            json_string(json, facts_key(row->kind), facts_text(status, row->kind));
        else
            json_fields_number(json, status, row->kind);
    }
    json_double(json, "seconds", "%.3f", profile_seconds_at(status, status->time));
    json_bool(json, "estimated", amount_is_estimated(status));
    json_fields_totals(json, status);
    JSON_OBJECT (json, "settings")
        for (size_t i = 0; i < OPTION_COUNT; i++) {
            AUTO_FREE char *value = setting_of(status, &OPTION_SPECS[i]);
            json_string(json, OPTION_SPECS[i].name, value);
        }
    json_fields_notices(json, status);
}

#include "command/report/views/explain.h"

#include "command/analyze/advice.h"
#include "command/report/console.h"
#include "command/report/json_fields.h"

#include <string.h>

enum { TOP_SITES = 5, WIDTH = 96 };

static const struct site_listing {
    const char *type;
    const char *key;
    const char *heading;
} LISTINGS[] = {
    {"pinned_space", "pinned_sites", "Sites whose blocks pin mostly empty pages"},
    {"mapped_space", "mapped_sites", "Sites that mapped memory, resident or not"},
};

static void print_bullet(FILE *output, const char *text)
{
    for (const char *margin = "  - "; *text != '\0'; margin = "    ") {
        const char *space = strlen(text) > WIDTH ? memrchr(text, ' ', WIDTH) : NULL;
        size_t length = space != NULL ? (size_t)(space - text) : strlen(text);
        fprintf(output, "%s%.*s\n", margin, (int)length, text);
        text += length + (space != NULL);
    }
}

/* With NULL for `account`, it leaves out the row's share. */
static void print_row(const struct report *report, const struct account *account,
                      const struct account_row *row, bool is_detail)
{
    char amount[sizeof(struct figure) + 1];
    char share[32] = "";
    snprintf(amount, sizeof amount, "%s%s", row->estimated ? "~" : "",
             amount_figure(row->bytes, "bytes").text);
    if (account != NULL)
        snprintf(share, sizeof share, "%5.1f%% ", account_share(account, row->bytes));
    console_styled(report, is_detail ? STYLE_FAINT : STYLE_PLAIN, "%12s %s %s%s", amount, share,
                   is_detail ? "  " : "", row->name);
    fputc('\n', report->output);
}

static void print_account(const struct report *report, const struct account *account)
{
    FILE *output = report->output;
    int64_t age = account->figures.of[FIGURE_AGE];
    fprintf(output, "  %s resident", amount_figure(account->rss, "bytes").text);
    if (age >= 0)
        fprintf(output, " when last measured, %.1f s before this profile", (double)age / 1e3);
    else if (facts_trigger(report->query.profile) == TRIGGER_EXIT)
        fputs(" at exit", output);
    fprintf(output, "; the allocator is %s\n\n", account->allocator);
    for (size_t i = 0; i < account->rows.count; i++) {
        print_row(report, account, &account->rows.at[i], false);
        if (strcmp(account->rows.at[i].key, figures_key(FIGURE_FREE)) == 0)
            for (size_t j = 0; j < account->free_rows.count; j++)
                print_row(report, account, &account->free_rows.at[j], true);
    }
    console_heading(report, "Beside the account");
    for (size_t i = 0; i < account->other_rows.count; i++)
        print_row(report, NULL, &account->other_rows.at[i], false);
    for (size_t i = 0; i < account->notes.count; i++)
        print_bullet(output, account->notes.at[i]);
}

static void print_listing(FILE *output, struct profile *profile, const struct site_listing *listing)
{
    int type = profile_find_type(profile, listing->type);
    if (profile_total(profile, type) == 0)
        return;
    struct report report = report_open(profile, type, NULL, output);
    report.top = TOP_SITES;
    console_sites(&report, listing->heading);
    report_free(&report);
}

void explain_text(FILE *output, struct profile *profile)
{
    struct report report = report_open(profile, 0, NULL, output);
    console_title(&report, "…");
    if (facts_has(profile, FACT_PID))
        fprintf(output, "  (pid %s)", facts_text(profile, FACT_PID));
    fputc('\n', output);
    struct account account;
    const char *reason = account_read(&account, profile);
    if (reason != NULL) {
        fprintf(output, "  No account, as %s.\n", reason);
    } else {
        print_account(&report, &account);
        for (size_t i = 0; i < COUNT_OF(LISTINGS); i++)
            print_listing(output, profile, &LISTINGS[i]);
        console_heading(&report, "Advice");
        advice_list advice = advice_for(&account);
        for (size_t i = 0; i < advice.count; i++)
            print_bullet(output, advice.at[i].text);
        advice_free(&advice);
    }
    account_free(&account);
    report_free(&report);
}

static void put_rows(struct json *json, const char *key, account_rows rows)
{
    JSON_ROWS (json, key)
        for (size_t i = 0; i < rows.count; i++)
            JSON_ROW (json) {
                json_string(json, "key", rows.at[i].key);
                json_string(json, "name", rows.at[i].name);
                json_int(json, "bytes", rows.at[i].bytes);
                json_bool(json, "estimated", rows.at[i].estimated);
            }
}

static void put_sites(struct json *json, struct profile *profile, int type)
{
    if (profile_total(profile, type) == 0)
        return;
    struct query query = query_make(profile, type, NULL);
    ranking sites = ranking_sites(&query);
    for (size_t i = 0; i < MIN(sites.count, (size_t)TOP_SITES); i++)
        JSON_ROW (json) {
            json_fields_site(json, profile, sites.at[i].site);
            json_int(json, "bytes", sites.at[i].amount.value);
        }
    free(sites.at);
    query_free(&query);
}

static void put_account(struct json *json, struct profile *profile, const struct account *account)
{
    json_string(json, "allocator", account->allocator);
    json_int(json, "rss", account->rss);
    json_double(json, "age_seconds", "%.3f", (double)MAX(account->figures.of[FIGURE_AGE], 0) / 1e3);
    put_rows(json, "rows", account->rows);
    put_rows(json, "free_rows", account->free_rows);
    put_rows(json, "other_rows", account->other_rows);
    JSON_ROWS (json, "notes")
        for (size_t i = 0; i < account->notes.count; i++)
            json_string(json, NULL, account->notes.at[i]);
    advice_list advice = advice_for(account);
    JSON_ROWS (json, "advice")
        for (size_t i = 0; i < advice.count; i++)
            JSON_ROW (json) {
                json_string(json, "key", advice.at[i].key);
                json_string(json, "text", advice.at[i].text);
                json_int(json, "bytes", advice.at[i].bytes);
            }
    advice_free(&advice);
    for (size_t i = 0; i < COUNT_OF(LISTINGS); i++)
        JSON_ROWS (json, LISTINGS[i].key)
            put_sites(json, profile, profile_find_type(profile, LISTINGS[i].type));
}

void explain_json(struct json *json, struct profile *profile)
{
    json_int(json, "pid", MAX(facts_number(profile, FACT_PID), 0));
    json_string(json, "command", facts_text(profile, FACT_COMMAND));
    json_string(json, "trigger", facts_text(profile, FACT_TRIGGER));
    struct account account;
    const char *reason = account_read(&account, profile);
    if (reason != NULL)
        json_string(json, "unmeasured", reason);
    else
        put_account(json, profile, &account);
    account_free(&account);
}

#include "command/report/views/explain.h"

#include "command/analyze/advice.h"
#include "command/report/formats/text.h"
#include "command/report/markup.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <string.h>

enum { TOP_SITES = 5, WIDTH = 96, LONGEST_TITLE = 100 };

static const struct listing {
    const char *type;
    const char *key;
    const char *heading;
} LISTINGS[] = {
    {"pinned_space", "pinned_sites", "Sites whose blocks pin mostly empty pages"},
    {"mapped_space", "mapped_sites", "Sites that mapped memory, resident or not"},
};

/* False if the profile has nothing of this type. */
static bool open_listing(struct report *report, struct profile *profile,
                         const struct listing *listing)
{
    int type = profile_find_type(profile, listing->type);
    if (profile_total(profile, type) == 0)
        return false;
    report_init(report, profile, type, &(struct blame_options){0});
    report->top = TOP_SITES;
    return true;
}

static void print_heading(const struct report *style, const char *heading)
{
    fprintf(style->output, "\n%s%s%s\n", text_style(style, STYLE_BOLD), heading,
            text_style(style, STYLE_PLAIN));
}

static void print_sentences(FILE *output, const char *text)
{
    for (const char *margin = "  - "; *text != '\0'; margin = "    ") {
        const char *space = strlen(text) > WIDTH ? memrchr(text, ' ', WIDTH) : NULL;
        size_t length = space != NULL ? (size_t)(space - text) : strlen(text);
        fprintf(output, "%s%.*s\n", margin, (int)length, text);
        text += length + (space != NULL);
    }
}

static void print_row(const struct report *style, const struct account *account,
                      const struct account_row *row, bool is_detail)
{
    char amount[sizeof(struct figure) + 1];
    snprintf(amount, sizeof amount, "%s%s", row->estimated ? "~" : "",
             amount_figure(row->bytes, "bytes").text);
    fprintf(style->output, "%s%12s ", text_style(style, is_detail ? STYLE_FAINT : STYLE_PLAIN),
            amount);
    if (account != NULL)
        fprintf(style->output, "%5.1f%% ", account_share(account, row->bytes));
    fprintf(style->output, " %s%s%s\n", is_detail ? "  " : "", row->name,
            text_style(style, STYLE_PLAIN));
}

static void print_account(const struct report *style, const struct account *account)
{
    const char *trigger = profile_find_comment(style->profile, "trigger");
    int64_t age = account->figures.of[FIGURE_AGE];
    fprintf(style->output, "  %s resident", amount_figure(account->rss, "bytes").text);
    if (age >= 0)
        fprintf(style->output, " when last measured, %.1f s before this profile",
                (double)age / 1e3);
    else if (trigger != NULL && strcmp(trigger, "exit") == 0)
        fputs(" at exit", style->output);
    fprintf(style->output, "; the allocator is %s\n\n", account->allocator);
    for (size_t i = 0; i < account->rows.count; i++) {
        print_row(style, account, &account->rows.at[i], false);
        if (strcmp(account->rows.at[i].key, figures_key(FIGURE_FREE)) == 0)
            for (size_t j = 0; j < account->free_rows.count; j++)
                print_row(style, account, &account->free_rows.at[j], true);
    }
    print_heading(style, "Beside the account");
    for (size_t i = 0; i < account->other_rows.count; i++)
        print_row(style, NULL, &account->other_rows.at[i], false);
    for (size_t i = 0; i < account->notes.count; i++)
        print_sentences(style->output, account->notes.at[i]);
}

static void print_title(const struct report *style)
{
    char *title = report_title(style);
    size_t length = text_fitting(title, LONGEST_TITLE);
    fprintf(style->output, "%s%.*s%s%s", text_style(style, STYLE_BOLD), (int)length, title,
            title[length] != '\0' ? "…" : "", text_style(style, STYLE_PLAIN));
    const char *pid = profile_find_comment(style->profile, "pid");
    if (pid != NULL)
        fprintf(style->output, "  (pid %s)", pid);
    fputc('\n', style->output);
    free(title);
}

void explain_text(FILE *output, struct profile *profile)
{
    struct report style = {
        .profile = profile, .output = output, .colour = terminal_has_colour(output)};
    print_title(&style);
    struct account account;
    const char *reason = account_read(&account, profile);
    if (reason != NULL) {
        fprintf(output, "  No account, as %s.\n", reason);
        account_free(&account);
        return;
    }
    print_account(&style, &account);
    for (size_t i = 0; i < COUNT_OF(LISTINGS); i++) {
        struct report report;
        if (!open_listing(&report, profile, &LISTINGS[i]))
            continue;
        report.output = output;
        report.colour = style.colour;
        text_sites(&report, LISTINGS[i].heading);
        report_free(&report);
    }
    print_heading(&style, "Advice");
    advice_list advice = advice_for(&account);
    for (size_t i = 0; i < advice.count; i++)
        print_sentences(output, advice.at[i].text);
    advice_free(&advice);
    account_free(&account);
}

static void put_text(FILE *output, const char *before, const char *text)
{
    fputs(before, output);
    if (text != NULL)
        markup_json(output, text);
    else
        fputs("null", output);
}

static void put_rows(FILE *output, const char *key, const account_rows *rows)
{
    fprintf(output, ",\n\"%s\":[", key);
    for (size_t i = 0; i < rows->count; i++) {
        markup_comma(output, i);
        put_text(output, "\n{\"key\":", rows->at[i].key);
        put_text(output, ",\"name\":", rows->at[i].name);
        fprintf(output, ",\"bytes\":%" PRId64 ",\"estimated\":%s}", rows->at[i].bytes,
                rows->at[i].estimated ? "true" : "false");
    }
    fputc(']', output);
}

static void put_listing(FILE *output, struct profile *profile, const struct listing *listing)
{
    fprintf(output, ",\n\"%s\":[", listing->key);
    struct report report;
    if (open_listing(&report, profile, listing)) {
        struct list list = lists_sites(&report);
        for (size_t i = 0; i < MIN(list.entries.count, report.top); i++) {
            const struct entry *entry = &list.entries.at[i];
            markup_comma(output, i);
            put_text(output, "\n{\"function\":", profile_string(profile, entry->site.function));
            put_text(output, ",\"file\":", profile_string(profile, entry->site.file));
            fprintf(output, ",\"line\":%" PRIu32 ",\"bytes\":%" PRId64 "}", entry->site.line,
                    entry->amount.value);
        }
        free(list.entries.at);
        report_free(&report);
    }
    fputc(']', output);
}

static void put_account(FILE *output, const struct account *account)
{
    int64_t age = account->figures.of[FIGURE_AGE];
    put_text(output, ",\"allocator\":", account->allocator);
    fprintf(output, ",\"rss\":%" PRId64 ",\"age_seconds\":%.3f", account->rss,
            (double)MAX(age, 0) / 1e3);
    put_rows(output, "rows", &account->rows);
    put_rows(output, "free_rows", &account->free_rows);
    put_rows(output, "other_rows", &account->other_rows);
    fputs(",\n\"notes\":[", output);
    for (size_t i = 0; i < account->notes.count; i++)
        put_text(output, i > 0 ? "," : "", account->notes.at[i]);
    fputs("],\n\"advice\":[", output);
    advice_list advice = advice_for(account);
    for (size_t i = 0; i < advice.count; i++) {
        markup_comma(output, i);
        put_text(output, "\n{\"key\":", advice.at[i].key);
        put_text(output, ",\"text\":", advice.at[i].text);
        fprintf(output, ",\"bytes\":%" PRId64 "}", advice.at[i].bytes);
    }
    fputc(']', output);
    advice_free(&advice);
}

void explain_json(FILE *output, struct profile *profile)
{
    const char *pid = profile_find_comment(profile, "pid");
    fprintf(output, "{\"pid\":%ld", pid != NULL ? strtol(pid, NULL, 10) : 0);
    put_text(output, ",\"command\":", profile_find_comment(profile, "command"));
    put_text(output, ",\"trigger\":", profile_find_comment(profile, "trigger"));
    struct account account;
    const char *reason = account_read(&account, profile);
    if (reason != NULL)
        put_text(output, ",\"unmeasured\":", reason);
    else
        put_account(output, &account);
    for (size_t i = 0; reason == NULL && i < COUNT_OF(LISTINGS); i++)
        put_listing(output, profile, &LISTINGS[i]);
    fputc('}', output);
    account_free(&account);
}

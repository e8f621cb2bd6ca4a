#include "command/top/print.h"

#include "command/report/markup.h"
#include "command/top/header.h"

#include <inttypes.h>
#include <math.h>

void print_text(FILE *output, const struct news *news, const site_list *rows, size_t most)
{
    struct header header = header_make(news, 0);
    fprintf(output, "%s%s%s\n", header.title, header.process[0] != '\0' ? "  " : "",
            header.process);
    for (size_t i = 0; i < HEADER_TOTALS; i++)
        fprintf(output, "%s\n", header.totals[i]);
    for (size_t i = 0; i < header.notices.count; i++)
        fprintf(output, "%s\n", header.notices.at[i]);
    header_free(&header);

    int widths[MEASURE_COUNT];
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        widths[measure] = table_width(news->reading, measure, rows, 0, most);
        fprintf(output, "%*s  ", widths[measure], TABLE_COLUMNS[measure].heading);
    }
    fputs("SITE\n", output);
    for (size_t i = 0; i < MIN(rows->count, most); i++) {
        for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
            fprintf(output, "%*s  ", widths[measure],
                    table_figure(news->reading, measure, rows->at[i]->figures[measure]).text);
        const struct site_name *name = rows->at[i]->name;
        fprintf(output, "%s%s%s\n", name->short_function, name->place[0] != '\0' ? "  " : "",
                name->place);
    }
    if (rows->count > most)
        fprintf(output, "(%zu more)\n", rows->count - most);
    fputc('\n', output);
}

static void put_figures(FILE *output, const double *figures)
{
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        markup_comma(output, i);
        fprintf(output, "\"%s\":", TABLE_COLUMNS[i].json_key);
        if (isnan(figures[i]))
            fputs("null", output);
        else
            fprintf(output, "%.15g", figures[i]);
    }
}

static void put_header(FILE *output, const struct news *news)
{
    const struct reading *reading = news->reading;
    const char *pid = profile_find_comment(&reading->profile, "pid");
    struct header header = header_make(news, 0);
    fputs("\"command\":", output);
    markup_json(output, header.title);
    if (pid != NULL)
        fprintf(output, ",\"pid\":%ld", strtol(pid, NULL, 10));
    else
        fputs(",\"pid\":null", output);
    fprintf(output,
            ",\"uptime\":%.9f,\"growth_seconds\":%.9f,\"rate_seconds\":%.9f,\"estimated\":%s,"
            "\"ended\":%s,\"notices\":[",
            (double)reading->profile.duration / 1e9, (double)reading->watched / 1e9,
            (double)reading->span / 1e9, reading->report.gauge.estimated ? "true" : "false",
            news->ended ? "true" : "false");
    for (size_t i = 0; i < header.notices.count; i++) {
        markup_comma(output, i);
        markup_json(output, header.notices.at[i]);
    }
    fputc(']', output);
    header_free(&header);
}

void print_json(FILE *output, const struct news *news, const site_list *rows, size_t most)
{
    fputc('{', output);
    put_header(output, news);
    fputs(",\"total\":{", output);
    put_figures(output, news->reading->totals);
    fprintf(output, "},\"site_count\":%zu,\"sites\":[", rows->count);
    for (size_t i = 0; i < MIN(rows->count, most); i++) {
        markup_comma(output, i);
        fputs("{\"function\":", output);
        markup_json(output, rows->at[i]->name->function);
        fputs(",\"file\":", output);
        markup_json(output, rows->at[i]->name->file);
        fprintf(output, ",\"line\":%" PRIu32 ",", rows->at[i]->name->line);
        put_figures(output, rows->at[i]->figures);
        fputc('}', output);
    }
    fputs("]}\n", output);
}

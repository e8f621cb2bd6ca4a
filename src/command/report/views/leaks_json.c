#include "command/report/formats/json.h"
#include "command/report/markup.h"
#include "command/report/views/leaks.h"

#include <inttypes.h>

static void put_holder(struct report *report, text_id holder)
{
    if (holder != 0)
        json_text(report, ",\"held_by\":", holder);
    else
        fputs(",\"held_by\":null", report->output);
}

static void put_growths(struct report *report, const char *key, const growth_list *list)
{
    FILE *output = report->output;
    fprintf(output, ",\n\"%s\":[", key);
    for (size_t i = 0; i < MIN(list->count, report->top); i++) {
        const struct finding *finding = &list->at[i].finding;
        fputs(i > 0 ? ",\n{" : "\n{", output);
        json_site(report, list->at[i].site);
        fprintf(output,
                ",\"rate\":%.3f,\"bytes\":%" PRId64 ",\"error\":%" PRId64 ",\"blocks\":%" PRId64
                ",\"gain\":%" PRId64 ",\"steps\":%" PRIu32
                ",\"since\":%.3f,\"until\":%.3f,\"levels\":[",
                finding->rate, finding->live,
                amount_error((struct amount){.variance = finding->variance}), finding->blocks,
                finding->gain, finding->steps, (double)finding->since / 1e9,
                (double)finding->until / 1e9);
        for (size_t j = 0; j < FINDING_LEVELS; j++)
            fprintf(output, "%s%" PRId64, j > 0 ? "," : "", finding->levels[j]);
        fprintf(output, "],\"lost_bytes\":%" PRId64, list->at[i].lost);
        put_holder(report, list->at[i].holder);
        fputc(',', output);
        json_frames(report, finding->stack);
        fputc('}', output);
    }
    fputc(']', output);
}

void leaks_put_losses(struct report *report, const loss_list *losses)
{
    fputc('[', report->output);
    for (size_t i = 0; i < MIN(losses->count, report->top); i++) {
        const struct loss *loss = &losses->at[i];
        fputs(i > 0 ? ",\n{" : "\n{", report->output);
        json_site(report, loss->site);
        fprintf(report->output,
                ",\"bytes\":%" PRId64 ",\"blocks\":%" PRId64 ",\"indirect_bytes\":%" PRId64,
                loss->bytes, loss->blocks, loss->indirect_bytes);
        put_holder(report, loss->holder);
        fputc(',', report->output);
        json_frames(report, loss->stack);
        fputc('}', report->output);
    }
    fputc(']', report->output);
}

void leaks_json(struct report *report)
{
    struct suspects suspects;
    suspects_find(&suspects, report);
    FILE *output = report->output;
    fprintf(output, "{\"estimated\":%s,\"scanned\":%s,\"notices\":",
            amount_is_estimated(report->profile) ? "true" : "false",
            suspects.is_scanned ? "true" : "false");
    json_notices(output, report->profile);
    fputs(",\"trends\":{", output);
    for (enum trend trend = TREND_GROWING; suspects.has_trends && trend <= TREND_UNKNOWN; trend++)
        fprintf(output, "%s\"%s\":%" PRId64, trend > TREND_GROWING ? "," : "",
                profile_trend_name(trend), suspects.by_trend[trend].value);
    fputc('}', output);
    put_growths(report, "growing", &suspects.growing);
    put_growths(report, "stopped", &suspects.stopped);
    fputs(",\n\"unjudged\":", output);
    leaks_put_losses(report, &suspects.unjudged);
    fputs(",\n\"lost\":", output);
    leaks_put_losses(report, &suspects.lost);
    fputs(",\n\"held\":", output);
    leaks_put_losses(report, &suspects.held);
    fputc('}', output);
    suspects_free(&suspects);
}

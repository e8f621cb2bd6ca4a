#include "command/analyze/by_root.h"
#include "command/report/formats/json.h"
#include "command/report/markup.h"

#include <inttypes.h>

static void put_contexts(const struct report *report, const struct rooted_root *root)
{
    FILE *output = report->output;
    fputs(",\"contexts\":[", output);
    for (size_t i = 0; i < root->nodes.count; i++) {
        const struct rooted_node *node = &root->nodes.at[i];
        json_text(report, i > 0 ? ",\n{\"function\":" : "\n{\"function\":", node->function);
        json_text(report, ",\"call_file\":", node->call.file);
        fprintf(output, ",\"call_line\":%" PRIu32 ",\"parent\":%" PRId64 ",\"value\":%" PRId64,
                node->call.line, i > 0 ? (int64_t)node->parent : -1, node->total.value);
        if (node->calls != 0)
            fprintf(output, ",\"calls\":%" PRId64, node->calls);
        fputc('}', output);
    }
    fputc(']', output);
}

static void put_root(const struct report *report, const struct rooted *rooted,
                     const struct rooted_root *root)
{
    FILE *output = report->output;
    json_text(report, "\n{\"name\":", root->name);
    fprintf(output,
            ",\"value\":%" PRId64 ",\"allocations\":%" PRId64 ",\"bytes\":%" PRId64
            ",\"kept\":%" PRId64,
            root->total.value, root->allocations.value, root->allocated.value, root->kept.value);
    double entries = (double)root->entries;
    if (root->entries != 0) {
        fprintf(output,
                ",\"entries\":%" PRId64
                ",\"per_call\":{\"allocations\":%.10g,\"bytes\":%.10g,\"kept\":%.10g}",
                root->entries, (double)root->allocations.value / entries,
                (double)root->allocated.value / entries, (double)root->kept.value / entries);
    } else {
        fputs(",\"entries\":null,\"uncounted\":", output);
        markup_json(output, rooted->uncounted);
    }
    if (root->nodes.count > 0)
        put_contexts(report, root);
    fputc('}', output);
}

void rooted_json(struct report *report, bool with_trees)
{
    FILE *output = report->output;
    struct rooted rooted;
    rooted_build(&rooted, report, with_trees);
    fputs(",\n\"roots\":[", output);
    for (size_t i = 0; i < MIN(rooted.roots.count, report->top); i++) {
        markup_comma(output, i);
        put_root(report, &rooted, &rooted.roots.at[i]);
    }
    fputs("],\n\"rootless\":[", output);
    for (size_t i = 0; i < MIN(rooted.rest.entries.count, report->top); i++) {
        json_text(report, i > 0 ? ",{\"function\":" : "{\"function\":",
                  rooted.rest.entries.at[i].site.function);
        fprintf(output, ",\"value\":%" PRId64 "}", rooted.rest.entries.at[i].amount.value);
    }
    fputc(']', output);
    rooted_free(&rooted);
}

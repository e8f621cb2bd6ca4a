#include "command/report/views/roots.h"

#include "command/analyze/by_root.h"
#include "command/report/console.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_INDENT = 80 };

static struct figure per_call(struct amount amount, int64_t entries, const char *unit)
{
    double value = (double)amount.value / (double)MAX(entries, 1);
    const char *mark = amount.variance > 0.01 ? "~" : "";
    if (value < 100 && value != floor(value))
        return amount_format("%s%.3g%s", mark, value, unit[0] == 'b' ? " B" : "");
    return amount_format("%s%s", mark, amount_figure(llround(fmin(value, 1e18)), unit).text);
}

static void print_root(const struct report *report, const struct root_summary *root, int64_t whole)
{
    console_amount(report, root->total, whole);
    console_name(report, report_string(report, root->name));
    if (profile_find_type(report->query.profile, "alloc_objects") >= 0)
        fprintf(report->output, ": %s allocations, %s %s, %s of it kept",
                per_call(root->allocations, root->entries, "count").text,
                per_call(root->allocated, root->entries, "bytes").text,
                root->entries != 0 ? "a call" : "in all",
                per_call(root->kept, root->entries, "bytes").text);
    if (root->entries != 0)
        fprintf(report->output, " (%s)", amount_count(root->entries, "call").text);
    fputc('\n', report->output);
}

static void print_roots(const struct report *report, const struct by_root *by_root)
{
    int64_t whole = query_total(&report->query);
    bool all_counted = true;
    console_heading(report, "Roots, with their %s", report->query.type.name);
    for (size_t i = 0; i < MIN(by_root->roots.count, report->top); i++) {
        print_root(report, &by_root->roots.at[i], whole);
        all_counted &= by_root->roots.at[i].entries != 0;
    }
    console_more(report, 2, by_root->roots.count, report->top);
    if (!all_counted)
        fprintf(report->output, "  Figures for each call are left out: %s.\n", by_root->uncounted);
}

static void print_node(const struct report *report, const struct call_tree_node *node,
                       int64_t whole)
{
    console_amount(report, node->total, whole);
    fprintf(report->output, "%*s", MIN(2 * (int)node->depth, MAX_INDENT), "");
    console_name(report, report_string(report, node->name));
    if (node->calls != 0)
        fprintf(report->output, "  %s", amount_count(node->calls, "call").text);
    if (node->call.line != 0) {
        fputs("  ", report->output);
        console_styled(report, STYLE_FAINT, "from %s:%" PRIu32,
                       text_base_name(report_string(report, node->call.file)), node->call.line);
    }
    fputc('\n', report->output);
}

/* Leaves out a branch that has under 0.5% of the root's total, unless its calls were counted. */
static void print_tree(const struct report *report, const struct root_summary *root)
{
    fputc('\n', report->output);
    print_node(report, root->nodes.at, root->total.value);
    uint32_t max_depth = 1; /* anything deeper is under a node that was left out */
    for (uint32_t at = 0; (at = call_tree_next(&root->nodes, at, 0)) != 0;) {
        const struct call_tree_node *node = &root->nodes.at[at];
        if (node->depth > max_depth)
            continue;
        bool shown = node->calls_below != 0 || node->total.value >= MAX(root->total.value / 200, 1);
        if (shown)
            print_node(report, node, root->total.value);
        max_depth = node->depth + shown;
    }
}

bool roots_text(const struct report *report, enum roots_detail detail)
{
    AUTO(by_root_free)
    struct by_root by_root = by_root_build(&report->query, detail == ROOTS_WITH_TREES);
    if (by_root.roots.count == 0)
        return false;
    print_roots(report, &by_root);
    for (size_t i = 0; detail == ROOTS_WITH_TREES && i < by_root.roots.count; i++)
        print_tree(report, &by_root.roots.at[i]);
    if (detail != ROOTS_ONLY) {
        console_heading(report, "Under no root, by function");
        console_ranking(report, by_root.rest, 0, console_site);
    }
    return true;
}

static void put_nodes(struct json *json, const struct report *report,
                      const struct root_summary *root)
{
    VECTOR_FOR_EACH (node, &root->nodes)
        JSON_ROW (json) {
            json_string(json, "function", report_string(report, node->name));
            json_string(json, "call_file", report_string(report, node->call.file));
            json_int(json, "call_line", node->call.line);
            json_int(json, "parent", node->depth > 0 ? (int64_t)node->parent : -1);
            json_int(json, "value", node->total.value);
            if (node->calls != 0)
                json_int(json, "calls", node->calls);
        }
}

static void put_root(struct json *json, const struct report *report,
                     const struct root_summary *root, const char *uncounted)
{
    json_string(json, "name", report_string(report, root->name));
    json_int(json, "value", root->total.value);
    json_int(json, "allocations", root->allocations.value);
    json_int(json, "bytes", root->allocated.value);
    json_int(json, "kept", root->kept.value);
    double entries = (double)root->entries;
    if (root->entries != 0) {
        json_int(json, "entries", root->entries);
        JSON_OBJECT (json, "per_call") {
            json_double(json, "allocations", "%.10g", (double)root->allocations.value / entries);
            json_double(json, "bytes", "%.10g", (double)root->allocated.value / entries);
            json_double(json, "kept", "%.10g", (double)root->kept.value / entries);
        }
    } else {
        json_string(json, "entries", NULL);
        json_string(json, "uncounted", uncounted);
    }
    if (root->nodes.count > 0)
        JSON_ARRAY (json, "contexts")
            put_nodes(json, report, root);
}

void roots_json(struct json *json, const struct report *report, bool with_trees)
{
    AUTO(by_root_free) struct by_root by_root = by_root_build(&report->query, with_trees);
    JSON_ROWS (json, "roots")
        for (size_t i = 0; i < MIN(by_root.roots.count, report->top); i++)
            JSON_ROW (json)
                put_root(json, report, &by_root.roots.at[i], by_root.uncounted);
    JSON_ROWS (json, "rootless")
        for (size_t i = 0; i < MIN(by_root.rest.count, report->top); i++)
            JSON_OBJECT (json, NULL) {
                const struct ranking_entry *entry = &by_root.rest.at[i];
                json_string(json, "function", report_string(report, entry->site.function));
                json_int(json, "value", entry->amount.value);
            }
}

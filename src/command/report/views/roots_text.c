#include "command/analyze/by_root.h"
#include "command/report/formats/text.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>

enum { NARROWEST_SHARE = 200, DEEPEST_INDENT = 80 };

static struct figure per_call(struct amount amount, int64_t entries, const char *unit)
{
    struct figure figure;
    double value = (double)amount.value / (double)MAX(entries, 1);
    const char *mark = amount.variance > 0.01 ? "~" : "";
    if (value < 100 && value != floor(value))
        snprintf(figure.text, sizeof figure.text, "%s%.3g%s", mark, value,
                 unit[0] == 'b' ? " B" : "");
    else
        snprintf(figure.text, sizeof figure.text, "%s%.32s", mark,
                 amount_figure(llround(fmin(value, 1e18)), unit).text);
    return figure;
}

static void print_root(struct report *report, const struct rooted_root *root, int64_t whole)
{
    char *name = blame_short_name(profile_string(report->profile, root->name));
    text_amount(report, root->total, whole);
    fputs(name, report->output);
    free(name);
    if (profile_find_type(report->profile, "alloc_objects") >= 0)
        fprintf(report->output, ": %s allocations, %s %s, %s of it kept",
                per_call(root->allocations, root->entries, "count").text,
                per_call(root->allocated, root->entries, "bytes").text,
                root->entries != 0 ? "a call" : "in all",
                per_call(root->kept, root->entries, "bytes").text);
    if (root->entries != 0)
        fprintf(report->output, " (%s call%s)", amount_figure(root->entries, "count").text,
                root->entries == 1 ? "" : "s");
    fputc('\n', report->output);
}

static void print_figures(struct report *report, const struct rooted *rooted)
{
    int64_t whole = profile_total(report->profile, report->gauge.type);
    bool all_counted = true;
    text_heading(report, "Roots, with their ", report->gauge.name);
    for (size_t i = 0; i < MIN(rooted->roots.count, report->top); i++) {
        print_root(report, &rooted->roots.at[i], whole);
        all_counted &= rooted->roots.at[i].entries != 0;
    }
    if (rooted->roots.count > report->top)
        fprintf(report->output, "  (%zu more)\n", rooted->roots.count - report->top);
    if (!all_counted)
        fprintf(report->output, "  Figures for each call are left out: %s.\n", rooted->uncounted);
}

static void print_rest(struct report *report, const struct rooted *rooted)
{
    text_heading(report, "Under no root, by function", "");
    text_entries(report, &rooted->rest, 0, text_site);
}

bool rooted_print_figures(struct report *report, bool with_rest)
{
    struct rooted rooted;
    rooted_build(&rooted, report, false);
    bool any = rooted.roots.count > 0;
    if (any)
        print_figures(report, &rooted);
    if (any && with_rest)
        print_rest(report, &rooted);
    rooted_free(&rooted);
    return any;
}

static void print_node(struct report *report, const struct rooted_root *root,
                       const struct rooted_node *node, int depth)
{
    FILE *output = report->output;
    char *name = blame_short_name(profile_string(report->profile, node->function));
    text_amount(report, node->total, root->total.value);
    fprintf(output, "%*s%s", MIN(2 * depth, DEEPEST_INDENT), "", name);
    free(name);
    if (node->calls != 0)
        fprintf(output, "  %s call%s", amount_figure(node->calls, "count").text,
                node->calls == 1 ? "" : "s");
    if (node->call.line != 0)
        fprintf(output, "  %sfrom %s:%" PRIu32 "%s", text_style(report, STYLE_FAINT),
                text_base_name(profile_string(report->profile, node->call.file)), node->call.line,
                text_style(report, STYLE_PLAIN));
    fputc('\n', output);
}

static bool is_wide(const struct rooted_root *root, const struct rooted_node *node)
{
    return node->calls_below != 0 ||
           node->total.value >= MAX(root->total.value / NARROWEST_SHARE, 1);
}

static void print_tree(struct report *report, const struct rooted_root *root)
{
    const struct rooted_node *nodes = root->nodes.at;
    fputc('\n', report->output);
    int depth = 0;
    uint32_t node = 0;
    do {
        bool shown = node == 0 || is_wide(root, &nodes[node]);
        if (shown)
            print_node(report, root, &nodes[node], depth);
        if (shown && nodes[node].first_child != 0) {
            node = nodes[node].first_child;
            depth++;
            continue;
        }
        for (; node != 0 && nodes[node].next_sibling == 0; depth--)
            node = nodes[node].parent;
        node = nodes[node].next_sibling;
    } while (node != 0);
}

bool rooted_print_trees(struct report *report)
{
    struct rooted rooted;
    rooted_build(&rooted, report, true);
    bool any = rooted.roots.count > 0;
    if (any) {
        print_figures(report, &rooted);
        for (size_t i = 0; i < rooted.roots.count; i++)
            print_tree(report, &rooted.roots.at[i]);
        print_rest(report, &rooted);
    }
    rooted_free(&rooted);
    return any;
}

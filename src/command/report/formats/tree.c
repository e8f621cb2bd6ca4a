/* Callers above their callees. An only child that holds all of its parent stays in the same column,
 * so that deep stacks do not run off the screen. */
#include "command/analyze/by_root.h"
#include "command/analyze/call_tree.h"
#include "command/report/formats/text.h"

enum { NARROWEST_SHARE = 200 };

static bool continues_parent(const struct flame *flame, uint32_t node)
{
    return flame->nodes[node].width == flame->nodes[flame->calls.list.at[node].parent].width;
}

static int format_tree(struct report *report)
{
    text_summary(report);
    if (report->by == NULL && rooted_print_trees(report))
        return 0;
    struct flame flame;
    flame_build(&flame, report, true);
    fprintf(report->output, "\nCalls by %s; those under 0.5%% count only in their callers\n",
            report->gauge.name);
    uint64_t narrowest = MAX(flame.nodes[0].width / NARROWEST_SHARE, (uint64_t)1);
    int *indents = NEW(int, flame.calls.list.count);
    uint32_t node = 0;
    do {
        bool branches = node != 0 && !continues_parent(&flame, node);
        indents[node] = indents[flame.calls.list.at[node].parent] + 2 * branches;
        char *name = blame_short_name(flame_name(&flame, node));
        text_amount(report, flame.nodes[node].total, flame.nodes[0].total.value);
        fprintf(report->output, "%*s%s\n", indents[node], branches ? "- " : "", name);
        free(name);
    } while ((node = flame_next(&flame, node, narrowest)) != 0);
    free(indents);
    flame_free(&flame);
    return 0;
}

const struct format TREE_FORMAT = {"tree", ".tree", .write = format_tree};

/* Callers above their callees. An only child that holds all of its parent stays in the same column,
 * so that deep stacks do not run off the screen. */
#include "command/analyze/call_tree.h"
#include "command/report/console.h"
#include "command/report/views/roots.h"

static int write_tree(struct report *report)
{
    console_summary(report);
    if (report->query.by == NULL && roots_text(report, ROOTS_WITH_TREES))
        return 0;
    AUTO_FREE call_tree tree = call_tree_build(&report->query, report->query.by);
    fprintf(report->output, "\nCalls by %s; those under 0.5%% count only in their callers\n",
            report->query.type.name);
    uint64_t min_width = MAX(tree.at[0].width / 200, (uint64_t)1);
    AUTO_FREE int *indents = NEW(int, tree.count);
    uint32_t node = 0;
    do {
        uint32_t parent = tree.at[node].parent;
        bool branches = tree.at[node].width != tree.at[parent].width;
        indents[node] = indents[parent] + 2 * branches;
        console_amount(report, tree.at[node].total, tree.at[0].total.value);
        fprintf(report->output, "%*s", indents[node], branches ? "- " : "");
        console_name(report, report_string(report, tree.at[node].name));
        fputc('\n', report->output);
    } while ((node = call_tree_next(&tree, node, min_width)) != 0);
    return 0;
}

const struct format TREE_FORMAT = {"tree", ".tree", .write = write_tree};

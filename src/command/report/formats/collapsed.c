/* One line for each stack, as flamegraph.pl reads it. A difference has the old and new values. */
#include "command/analyze/call_tree.h"
#include "command/report/report.h"

#include <inttypes.h>
#include <string.h>

static int write_collapsed(struct report *report)
{
    AUTO_FREE call_tree tree = call_tree_build(&report->query, report->query.by);
    AUTO_FREE size_t *ends = NEW(size_t, tree.count); /* where each node ends in `line` */
    AUTO_FREE VECTOR(char) line = {0};
    VECTOR_RESERVE(&line, 1);
    for (uint32_t node = 0; (node = call_tree_next(&tree, node, 0)) != 0;) {
        line.count = ends[tree.at[node].parent];
        if (line.count > 0)
            *VECTOR_ADD(&line) = ';';
        for (const char *at = report_string(report, tree.at[node].name); *at != '\0'; at++) {
            if (*at == ';')
                mempcpy(VECTOR_EXTEND(&line, 4), "\\x3b", 4);
            else
                *VECTOR_ADD(&line) = *at;
        }
        ends[node] = line.count;
        struct amount self = tree.at[node].self;
        if (self.value == 0 && self.base == 0)
            continue;
        fwrite(line.at, 1, line.count, report->output);
        if (report->query.is_diff)
            fprintf(report->output, " %" PRId64, self.base);
        fprintf(report->output, " %" PRId64 "\n", profile_sum(self.base, self.value));
    }
    return 0;
}

const struct format COLLAPSED_FORMAT = {"collapsed", ".folded", .write = write_collapsed};

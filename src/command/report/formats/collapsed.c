/* One line for each stack, as flamegraph.pl reads it. A difference has the old and new values. */
#include "command/analyze/call_tree.h"

#include <inttypes.h>
#include <string.h>

static int format_collapsed(struct report *report)
{
    struct flame flame;
    flame_build(&flame, report, true);
    size_t *ends = NEW(size_t, flame.calls.list.count);
    VECTOR(char) line = {0};
    VECTOR_RESERVE(&line, 1);
    for (uint32_t node = 0; (node = flame_next(&flame, node, 0)) != 0;) {
        line.count = ends[flame.calls.list.at[node].parent];
        if (line.count > 0)
            *VECTOR_ADD(&line) = ';';
        for (const char *at = flame_name(&flame, node); *at != '\0'; at++) {
            if (*at == ';')
                mempcpy(VECTOR_EXTEND(&line, 4), "\\x3b", 4);
            else
                *VECTOR_ADD(&line) = *at;
        }
        ends[node] = line.count;
        struct amount self = flame.nodes[node].self;
        if (self.value == 0 && self.base == 0)
            continue;
        fwrite(line.at, 1, line.count, report->output);
        if (report->is_diff)
            fprintf(report->output, " %" PRId64, self.base);
        fprintf(report->output, " %" PRId64 "\n", profile_sum(self.base, self.value));
    }
    free(line.at);
    free(ends);
    flame_free(&flame);
    return 0;
}

const struct format COLLAPSED_FORMAT = {"collapsed", ".folded", .write = format_collapsed};

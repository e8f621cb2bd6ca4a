#include "command/analyze/call_tree.h"

#include "command/util/terminal.h"

static uint32_t group_of(struct flame *flame, struct report *report, uint32_t labels)
{
    char *value =
        amount_label(report->profile, profile_find_label(report->profile, labels, report->by));
    char *name = memory_format("%s=%s", report->by, value);
    uint32_t call = calls_child(&flame->calls, 0, profile_text(report->profile, name));
    free(name);
    free(value);
    return call;
}

static int narrowest_first(const void *a, const void *b, void *argument)
{
    const struct flame_node *nodes = argument;
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    int order = COMPARE(nodes[first].width, nodes[second].width);
    return order != 0 ? order : COMPARE(second, first);
}

static void add_up(struct flame *flame)
{
    size_t count = flame->calls.list.count;
    uint32_t *order = NEW(uint32_t, count);
    for (size_t i = count; i-- > 0;) {
        struct flame_node *node = &flame->nodes[i];
        amount_add(&node->total, node->self);
        node->width += amount_magnitude(node->self.value);
        order[i] = (uint32_t)i;
        if (i > 0) {
            amount_add(&flame->nodes[flame->calls.list.at[i].parent].total, node->total);
            flame->nodes[flame->calls.list.at[i].parent].width += node->width;
        }
    }
    qsort_r(order + 1, count - 1, sizeof *order, narrowest_first, flame->nodes);
    for (size_t i = 1; i < count; i++) {
        struct flame_node *parent = &flame->nodes[flame->calls.list.at[order[i]].parent];
        flame->nodes[order[i]].next_sibling = parent->first_child;
        parent->first_child = order[i];
        flame->nodes[i].depth = flame->nodes[flame->calls.list.at[i].parent].depth + 1;
    }
    free(order);
}

void flame_build(struct flame *flame, struct report *report, bool grouped)
{
    struct profile *profile = report->profile;
    calls_init(&flame->calls, profile);
    uint32_t *groups = NEW(uint32_t, profile->label_sets.items.count);
    uint32_t *leaves = NEW(uint32_t, profile->samples.count);
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.at[i];
        if (i % 4096 == 0)
            terminal_progress("Adding up", i, profile->samples.count);
        if (profile_values(profile, i)[report->gauge.type] == 0)
            continue;
        if (grouped && report->by != NULL && groups[sample.labels] == 0)
            groups[sample.labels] = group_of(flame, report, sample.labels);
        leaves[i] = sample.stack != 0
                        ? calls_of_stack(&flame->calls, groups[sample.labels], sample.stack)
                        : calls_child(&flame->calls, groups[sample.labels],
                                      profile_text(profile, REPORT_NO_STACK));
    }
    flame->nodes = NEW(struct flame_node, flame->calls.list.count);
    for (size_t i = 0; i < profile->samples.count; i++)
        amount_add(&flame->nodes[leaves[i]].self, gauge_read(&report->gauge, i));
    add_up(flame);
    free(leaves);
    free(groups);
    terminal_end_progress();
}

void flame_free(struct flame *flame)
{
    calls_free(&flame->calls);
    free(flame->nodes);
}

uint32_t flame_next(const struct flame *flame, uint32_t node, uint64_t narrowest)
{
    uint32_t next = flame->nodes[node].first_child;
    for (; next == 0 || flame->nodes[next].width < narrowest;
         node = flame->calls.list.at[node].parent) {
        if (node == 0)
            return 0;
        next = flame->nodes[node].next_sibling;
    }
    return next;
}

#include "command/analyze/call_tree.h"

#include "command/util/terminal.h"

static uint32_t group_of(struct calls *calls, uint32_t labels, const char *by)
{
    char *value = amount_label(calls->profile, labels, by);
    char *name = memory_format("%s=%s", by, value);
    uint32_t call = calls_child(calls, 0, profile_text(calls->profile, name));
    free(name);
    free(value);
    return call;
}

static int narrowest_first(const void *a, const void *b, void *argument)
{
    const struct call_tree_node *nodes = argument;
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    int order = COMPARE(nodes[first].width, nodes[second].width);
    return order != 0 ? order : COMPARE(second, first);
}

static void sum_and_link(struct call_tree *tree)
{
    struct call_tree_node *nodes = tree->nodes;
    uint32_t count = (uint32_t)tree->calls.list.count;
    uint32_t *order = NEW(uint32_t, count);
    for (uint32_t i = count; i-- > 0;) {
        amount_add(&nodes[i].total, nodes[i].self);
        nodes[i].width += amount_magnitude(nodes[i].self.value);
        order[i] = i;
        if (i > 0) {
            amount_add(&nodes[call_tree_parent(tree, i)].total, nodes[i].total);
            nodes[call_tree_parent(tree, i)].width += nodes[i].width;
        }
    }
    qsort_r(order + 1, count - 1, sizeof *order, narrowest_first, nodes);
    for (uint32_t i = 1; i < count; i++) {
        struct call_tree_node *parent = &nodes[call_tree_parent(tree, order[i])];
        nodes[order[i]].next_sibling = parent->first_child;
        parent->first_child = order[i];
        nodes[i].depth = nodes[call_tree_parent(tree, i)].depth + 1;
    }
    free(order);
}

struct call_tree call_tree_build(const struct query *query, const char *by)
{
    struct profile *profile = query->profile;
    struct call_tree tree = {.calls = calls_make(profile)};
    uint32_t *groups = NEW(uint32_t, profile->label_sets.items.count);
    uint32_t *leaves = NEW(uint32_t, profile->samples.count);
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.at[i];
        if (i % 4096 == 0)
            terminal_progress("Adding up", i, profile->samples.count);
        if (profile_values(profile, i)[query->type.index] == 0)
            continue;
        if (by != NULL && groups[sample.labels] == 0)
            groups[sample.labels] = group_of(&tree.calls, sample.labels, by);
        leaves[i] = calls_add_stack(&tree.calls, groups[sample.labels], sample.stack);
    }
    tree.nodes = NEW(struct call_tree_node, tree.calls.list.count);
    for (size_t i = 0; i < profile->samples.count; i++)
        amount_add(&tree.nodes[leaves[i]].self, amount_of_sample(&query->type, i));
    sum_and_link(&tree);
    free(leaves);
    free(groups);
    terminal_end_progress();
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    calls_free(&tree->calls);
    free(tree->nodes);
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, uint64_t min_width)
{
    uint32_t next = tree->nodes[node].first_child;
    for (; next == 0 || tree->nodes[next].width < min_width; node = call_tree_parent(tree, node)) {
        if (node == 0)
            return 0;
        next = tree->nodes[node].next_sibling;
    }
    return next;
}

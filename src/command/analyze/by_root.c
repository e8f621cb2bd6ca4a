#include "command/analyze/by_root.h"

#include "command/analyze/roots.h"
#include "command/profile/filter.h"
#include "common/base/hash.h"

struct builder {
    struct rooted *rooted;
    struct report *report;
    uint32_t *root_of_labels; /* one more than the index */
    int entries;
    int calls;
};

static int64_t value_of(const struct profile *profile, size_t sample, int type)
{
    return type >= 0 ? profile_values(profile, sample)[type] : 0;
}

static struct rooted_root *root_of(const struct builder *builder, size_t sample)
{
    uint32_t index = builder->root_of_labels[builder->report->profile->samples.at[sample].labels];
    return index != 0 ? &builder->rooted->roots.at[index - 1] : NULL;
}

static void list_roots(struct builder *builder)
{
    const struct profile *profile = builder->report->profile;
    struct map by_name = {0};
    builder->root_of_labels = NEW(uint32_t, profile->label_sets.items.count);
    for (uint32_t i = 0; i < profile->label_sets.items.count; i++) {
        const struct label *label = profile_find_label(profile, i, "root");
        uint32_t *slot = label != NULL ? map_slot(&by_name, label->text) : NULL;
        if (slot != NULL && *slot == 0) {
            *VECTOR_ADD(&builder->rooted->roots) = (struct rooted_root){.name = label->text};
            *slot = (uint32_t)builder->rooted->roots.count;
        }
        builder->root_of_labels[i] = slot != NULL ? *slot : 0;
    }
    map_free(&by_name);
}

static void add_figure(struct builder *builder, const char *name, size_t offset)
{
    const struct profile *profile = builder->report->profile;
    int type = profile_find_type(profile, name);
    if (type < 0)
        return;
    struct gauge gauge;
    gauge_init(&gauge, profile, type);
    for (size_t i = 0; i < profile->samples.count; i++)
        if (root_of(builder, i) != NULL)
            amount_add((struct amount *)((char *)root_of(builder, i) + offset),
                       gauge_read(&gauge, i));
    gauge_free(&gauge);
}

static bool is_shown(const struct builder *builder, size_t sample)
{
    const struct profile *profile = builder->report->profile;
    return root_of(builder, sample) != NULL &&
           (value_of(profile, sample, builder->report->gauge.type) != 0 ||
            value_of(profile, sample, builder->calls) != 0);
}

/* How many outer frames lie above the root: those before its function; or, where it has another
 * name, before the function that entered it. */
static size_t frames_above(const struct builder *builder, const struct rooted_root *root,
                           const struct map *entering, const uint32_t *lines, size_t count)
{
    size_t above = 0;
    for (size_t i = count; i-- > 0;) {
        text_id function = lists_site_at(builder->report, lines[i]).function;
        if (function == root->name)
            return count - i;
        if (above == 0 && map_find(entering, map_pair(root->name, function)) != 0)
            above = count - i;
    }
    return above;
}

static void add_to_tree(struct builder *builder, size_t sample, const struct map *entering,
                        struct map *children)
{
    struct report *report = builder->report;
    struct rooted_root *root = root_of(builder, sample);
    size_t count;
    uint32_t *lines =
        lists_lines_of(report->profile, report->profile->samples.at[sample].stack, &count);
    uint32_t node = 0;
    for (size_t i = count - frames_above(builder, root, entering, lines, count); i-- > 0;) {
        struct rooted_node child = {.parent = node,
                                    .function = lists_site_at(report, lines[i]).function,
                                    .call = i + 1 < count ? lists_site_at(report, lines[i + 1])
                                                          : (struct site){0}};
        uint32_t *slot = map_slot(children, hash_step(hash_step(lists_key_of(report, child.call),
                                                                map_pair(node, child.function)),
                                                      root->name));
        if (*slot == 0) {
            *slot = (uint32_t)root->nodes.count;
            *VECTOR_ADD(&root->nodes) = child;
        }
        node = *slot;
    }
    amount_add(&root->nodes.at[node].total, gauge_read(&report->gauge, sample));
    root->nodes.at[node].calls =
        profile_sum(root->nodes.at[node].calls, value_of(report->profile, sample, builder->calls));
    free(lines);
}

static int smallest_first(const void *a, const void *b, void *nodes)
{
    const struct rooted_node *first = (const struct rooted_node *)nodes + *(const uint32_t *)a;
    const struct rooted_node *second = (const struct rooted_node *)nodes + *(const uint32_t *)b;
    int order = COMPARE(first->total.value, second->total.value);
    order = order != 0 ? order : COMPARE(first->calls_below, second->calls_below);
    return order != 0 ? order : COMPARE(second, first);
}

static void finish_tree(struct rooted_root *root)
{
    struct rooted_node *nodes = root->nodes.at;
    uint32_t *order = NEW(uint32_t, root->nodes.count);
    for (uint32_t i = (uint32_t)root->nodes.count; i-- > 1;) {
        nodes[i].calls_below = profile_sum(nodes[i].calls_below, nodes[i].calls);
        nodes[nodes[i].parent].calls_below =
            profile_sum(nodes[nodes[i].parent].calls_below, nodes[i].calls_below);
        amount_add(&nodes[nodes[i].parent].total, nodes[i].total);
        order[i - 1] = i;
    }
    nodes[0].calls = root->entries;
    qsort_r(order, root->nodes.count - 1, sizeof *order, smallest_first, nodes);
    for (size_t i = 0; i + 1 < root->nodes.count; i++) {
        nodes[order[i]].next_sibling = nodes[nodes[order[i]].parent].first_child;
        nodes[nodes[order[i]].parent].first_child = order[i];
    }
    free(order);
}

static void add_trees(struct builder *builder)
{
    const struct profile *profile = builder->report->profile;
    struct map entering = {0};
    struct map children = {0};
    for (size_t i = 0; i < builder->rooted->roots.count; i++)
        *VECTOR_ADD(&builder->rooted->roots.at[i].nodes) =
            (struct rooted_node){.function = builder->rooted->roots.at[i].name};
    for (size_t i = 0; i < profile->samples.count; i++) {
        uint32_t stack = profile->samples.at[i].stack;
        if (root_of(builder, i) != NULL && stack != 0 &&
            value_of(profile, i, builder->entries) != 0)
            *map_slot(
                &entering,
                map_pair(
                    root_of(builder, i)->name,
                    lists_site_at(
                        builder->report,
                        profile->locations.at[profile->stacks.at[stack].location - 1].first_line)
                        .function)) = 1;
    }
    for (size_t i = 0; i < profile->samples.count; i++)
        if (is_shown(builder, i))
            add_to_tree(builder, i, &entering, &children);
    for (size_t i = 0; i < builder->rooted->roots.count; i++)
        finish_tree(&builder->rooted->roots.at[i]);
    map_free(&entering);
    map_free(&children);
}

static int largest_first(const void *a, const void *b)
{
    const struct rooted_root *first = a;
    const struct rooted_root *second = b;
    int order = COMPARE(second->allocated.value, first->allocated.value);
    order = order != 0 ? order : COMPARE(second->total.value, first->total.value);
    return order != 0 ? order : COMPARE(first->name, second->name);
}

static void drop_empty(struct rooted *rooted)
{
    size_t count = 0;
    for (size_t i = 0; i < rooted->roots.count; i++) {
        struct rooted_root root = rooted->roots.at[i];
        if (root.entries != 0 || root.total.value != 0 || root.allocations.value != 0)
            rooted->roots.at[count++] = root;
        else
            free(root.nodes.at);
    }
    rooted->roots.count = count;
}

void rooted_build(struct rooted *rooted, struct report *report, bool with_trees)
{
    const struct profile *profile = report->profile;
    bool is_filtered = profile_find_comment(profile, "filter") != NULL;
    bool is_cut = profile_find_comment(profile, ROOTS_CUT) != NULL;
    *rooted =
        (struct rooted){.uncounted = is_filtered ? "a filter may have dropped some of their calls"
                                     : is_cut    ? "some stacks are too deep to show their root"
                                     : profile_find_type(profile, "alloc_objects") < 0
                                         ? "entries are counted in the heap's profile"
                                         : "to count entries, call heapledger_root_enter, or build "
                                           "with -finstrument-functions"};
    if (report->is_diff || !filter_knows_label(profile, "root"))
        return;
    struct builder builder = {rooted, report, NULL, profile_find_type(profile, "root_entries"),
                              profile_find_type(profile, "calls")};
    list_roots(&builder);
    add_figure(&builder, report->gauge.name, offsetof(struct rooted_root, total));
    add_figure(&builder, "alloc_objects", offsetof(struct rooted_root, allocations));
    add_figure(&builder, "alloc_space", offsetof(struct rooted_root, allocated));
    add_figure(&builder, "pool_objects", offsetof(struct rooted_root, allocations));
    add_figure(&builder, "pool_space", offsetof(struct rooted_root, allocated));
    add_figure(&builder, "inuse_space", offsetof(struct rooted_root, kept));
    for (size_t i = 0; i < profile->samples.count && !is_filtered && !is_cut; i++)
        if (root_of(&builder, i) != NULL)
            root_of(&builder, i)->entries =
                profile_sum(root_of(&builder, i)->entries, value_of(profile, i, builder.entries));
    if (with_trees)
        add_trees(&builder);
    rooted->rest = lists_functions_without(report, "root");
    drop_empty(rooted);
    qsort(rooted->roots.at, rooted->roots.count, sizeof *rooted->roots.at, largest_first);
    free(builder.root_of_labels);
}

void rooted_free(struct rooted *rooted)
{
    for (size_t i = 0; i < rooted->roots.count; i++)
        free(rooted->roots.at[i].nodes.at);
    free(rooted->roots.at);
    free(rooted->rest.entries.at);
}

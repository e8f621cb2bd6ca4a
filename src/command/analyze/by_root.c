#include "command/analyze/by_root.h"

#include "command/profile/facts.h"
#include "command/profile/filter.h"
#include "common/base/hash.h"

struct root_builder {
    struct by_root *result;
    const struct query *query;
    const struct profile *profile;
    uint32_t *root_of_labels; /* for each label set, one more than its root's index, or 0 */
    int entries_type;
    int calls_type;
    struct map entering; /* the pairs of a root and a function that entered it */
    struct map children; /* the nodes, by root, parent, function and calling line */
};

static int64_t value_of(const struct root_builder *builder, size_t sample, int type)
{
    return type >= 0 ? profile_values(builder->profile, sample)[type] : 0;
}

static struct root_summary *root_of(const struct root_builder *builder, size_t sample)
{
    uint32_t index = builder->root_of_labels[builder->profile->samples.at[sample].labels];
    return index != 0 ? &builder->result->roots.at[index - 1] : NULL;
}

static void list_roots(struct root_builder *builder)
{
    struct map by_name = {0};
    for (uint32_t i = 0; i < builder->profile->label_sets.items.count; i++) {
        const struct label *label = profile_find_label(builder->profile, i, "root");
        if (label == NULL)
            continue;
        uint32_t *slot = map_slot(&by_name, label->text);
        if (*slot == 0) {
            *VECTOR_ADD(&builder->result->roots) = (struct root_summary){.name = label->text};
            *slot = (uint32_t)builder->result->roots.count;
        }
        builder->root_of_labels[i] = *slot;
    }
    map_free(&by_name);
}

/* Adds the sample type `name` to the amount at `offset` in each root's summary. */
static void add_type(const struct root_builder *builder, const char *name, size_t offset)
{
    int index = profile_find_type(builder->profile, name);
    if (index < 0)
        return;
    struct amount_type type = amount_type_make(builder->profile, index);
    for (size_t i = 0; i < builder->profile->samples.count; i++)
        if (root_of(builder, i) != NULL)
            amount_add((struct amount *)((char *)root_of(builder, i) + offset),
                       amount_of_sample(&type, i));
    amount_type_free(&type);
}

/* How many of a stack's frames, from the leaf, lie below the root. The root's own frame is the
 * outermost that has its name, or else the outermost in a function that entered it. */
static size_t frames_below(const struct root_builder *builder, text_id root,
                           struct query_frames frames)
{
    size_t below = frames.count;
    for (size_t i = frames.count; i-- > 0;) {
        if (frames.at[i].function == root)
            return i;
        if (below == frames.count &&
            map_find(&builder->entering, map_pair(root, frames.at[i].function)) != 0)
            below = i;
    }
    return below;
}

static void add_to_tree(struct root_builder *builder, struct root_summary *root, size_t sample)
{
    const struct query *query = builder->query;
    struct amount amount = amount_of_sample(&query->type, sample);
    int64_t calls = value_of(builder, sample, builder->calls_type);
    if (amount.value == 0 && calls == 0)
        return;
    struct query_frames frames = query_frames_of(query, query->profile->samples.at[sample].stack);
    uint32_t node = 0;
    for (size_t i = frames_below(builder, root->name, frames); i-- > 0;) {
        text_id function = frames.at[i].function;
        struct site call = i + 1 < frames.count ? frames.at[i + 1] : (struct site){0};
        uint64_t key = hash_step(query_site_key(query, call), map_pair(node, function));
        uint32_t *slot = map_slot(&builder->children, hash_step(key, root->name));
        if (*slot == 0) {
            *slot = (uint32_t)root->nodes.count;
            *VECTOR_ADD(&root->nodes) =
                (struct root_node){.parent = node, .function = function, .call = call};
        }
        node = *slot;
    }
    amount_add(&root->nodes.at[node].total, amount);
    root->nodes.at[node].calls = profile_sum(root->nodes.at[node].calls, calls);
    free(frames.at);
}

static int smallest_first(const void *a, const void *b, void *nodes)
{
    const struct root_node *first = (const struct root_node *)nodes + *(const uint32_t *)a;
    const struct root_node *second = (const struct root_node *)nodes + *(const uint32_t *)b;
    int order = COMPARE(first->total.value, second->total.value);
    order = order != 0 ? order : COMPARE(first->calls_below, second->calls_below);
    return order != 0 ? order : COMPARE(second, first);
}

static void sum_and_link(struct root_summary *root)
{
    struct root_node *nodes = root->nodes.at;
    uint32_t *order = NEW(uint32_t, root->nodes.count);
    for (uint32_t i = (uint32_t)root->nodes.count; i-- > 1;) {
        struct root_node *parent = &nodes[nodes[i].parent];
        nodes[i].calls_below = profile_sum(nodes[i].calls_below, nodes[i].calls);
        parent->calls_below = profile_sum(parent->calls_below, nodes[i].calls_below);
        amount_add(&parent->total, nodes[i].total);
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

static void add_trees(struct root_builder *builder)
{
    const struct profile *profile = builder->profile;
    struct root_summary *roots = builder->result->roots.at;
    for (size_t i = 0; i < builder->result->roots.count; i++)
        *VECTOR_ADD(&roots[i].nodes) = (struct root_node){.function = roots[i].name};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct root_summary *root = root_of(builder, i);
        uint32_t stack = profile->samples.at[i].stack;
        if (root == NULL || stack == 0 || value_of(builder, i, builder->entries_type) == 0)
            continue;
        uint32_t leaf = profile_location_of(profile, stack)->first_line;
        text_id function = query_site_at(builder->query, leaf).function;
        *map_slot(&builder->entering, map_pair(root->name, function)) = 1;
    }
    for (size_t i = 0; i < profile->samples.count; i++)
        if (root_of(builder, i) != NULL)
            add_to_tree(builder, root_of(builder, i), i);
    for (size_t i = 0; i < builder->result->roots.count; i++)
        sum_and_link(&roots[i]);
    map_free(&builder->entering);
    map_free(&builder->children);
}

static int largest_first(const void *a, const void *b)
{
    const struct root_summary *first = a;
    const struct root_summary *second = b;
    int order = COMPARE(second->allocated.value, first->allocated.value);
    order = order != 0 ? order : COMPARE(second->total.value, first->total.value);
    return order != 0 ? order : COMPARE(first->name, second->name);
}

static void drop_empty(struct by_root *result)
{
    size_t count = 0;
    for (size_t i = 0; i < result->roots.count; i++) {
        struct root_summary root = result->roots.at[i];
        if (root.entries != 0 || root.total.value != 0 || root.allocations.value != 0)
            result->roots.at[count++] = root;
        else
            free(root.nodes.at);
    }
    result->roots.count = count;
}

struct by_root by_root_build(const struct query *query, bool with_trees)
{
    const struct profile *profile = query->profile;
    bool is_filtered = facts_has(profile, FACT_FILTER);
    bool is_cut = facts_has(profile, FACT_ROOTS_CUT);
    struct by_root result = {
        .uncounted = is_filtered ? "a filter may have dropped some of their calls"
                     : is_cut    ? "some stacks are too deep to show their root"
                     : profile_find_type(profile, "alloc_objects") < 0
                         ? "entries are counted in the heap's profile"
                         : "to count entries, call heapledger_root_enter, or build with "
                           "-finstrument-functions"};
    if (query->is_diff || !filter_knows_label(profile, "root"))
        return result;
    struct root_builder builder = {&result,
                                   query,
                                   profile,
                                   NEW(uint32_t, profile->label_sets.items.count),
                                   .entries_type = profile_find_type(profile, "root_entries"),
                                   .calls_type = profile_find_type(profile, "calls")};
    list_roots(&builder);
    add_type(&builder, query->type.name, offsetof(struct root_summary, total));
    add_type(&builder, "alloc_objects", offsetof(struct root_summary, allocations));
    add_type(&builder, "alloc_space", offsetof(struct root_summary, allocated));
    add_type(&builder, "pool_objects", offsetof(struct root_summary, allocations));
    add_type(&builder, "pool_space", offsetof(struct root_summary, allocated));
    add_type(&builder, "inuse_space", offsetof(struct root_summary, kept));
    for (size_t i = 0; i < profile->samples.count && !is_filtered && !is_cut; i++) {
        struct root_summary *root = root_of(&builder, i);
        if (root != NULL)
            root->entries = profile_sum(root->entries, value_of(&builder, i, builder.entries_type));
    }
    if (with_trees)
        add_trees(&builder);
    result.rest = ranking_functions_without(query, "root");
    drop_empty(&result);
    if (result.roots.count > 1)
        qsort(result.roots.at, result.roots.count, sizeof *result.roots.at, largest_first);
    free(builder.root_of_labels);
    return result;
}

void by_root_free(struct by_root *by_root)
{
    for (size_t i = 0; i < by_root->roots.count; i++)
        free(by_root->roots.at[i].nodes.at);
    free(by_root->roots.at);
    free(by_root->rest.at);
}

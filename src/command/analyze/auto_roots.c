/* Stacks do not say how often a function was entered. A loop shows in that one of its calls leads
 * to several functions, as in an event loop or a pool of workers; or else by its name. */
#include "command/analyze/auto_roots.h"

#include "command/profile/wrappers.h"
#include "common/base/text.h"

#include <string.h>

enum { FEWEST_EVENTS = 10, SMALLEST_SHARE = 1000, FARTHEST_DISPATCH = 3, DEEPEST = 64 };

struct node {
    text_id name;
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t parent;
    bool is_runtime; /* or has no name: it is looked through */
    bool dispatches;
    double weight; /* with all below it */
};

struct tree {
    const struct profile *profile;
    VECTOR(struct node) nodes;
    struct map children;
    struct map callees; /* by node and line: the first that this call was seen to reach */
    bool *is_handler;
    bool any;
};

static bool is_runtime(const struct profile *profile, const struct location *location,
                       const struct function *function)
{
    static const char *const modules[] = {"libc.so*", "ld-linux*", "libstdc++*", "libpthread*"};
    const char *name = profile_string(profile, function->name);
    const char *module =
        location->mapping != 0
            ? profile_string(profile, profile->mappings.at[location->mapping - 1].path)
            : "";
    return name[0] == '[' || strstr(name, "+0x") != NULL || strcmp(name, "_start") == 0 ||
           wrappers_match(modules, COUNT_OF(modules), text_base_name(module)) ||
           wrappers_include(name, profile_string(profile, function->file));
}

static uint32_t child_of(struct tree *tree, uint32_t parent, const struct location *location,
                         uint32_t line)
{
    const struct function *function =
        profile_function_at(tree->profile, tree->profile->lines.at[line].function);
    uint32_t *slot = map_slot(&tree->children, map_pair(parent, function->name));
    if (*slot == 0) {
        struct node node = {.name = function->name,
                            .next_sibling = tree->nodes.at[parent].first_child,
                            .parent = parent,
                            .is_runtime = is_runtime(tree->profile, location, function)};
        *slot = tree->nodes.at[parent].first_child = (uint32_t)tree->nodes.count;
        *VECTOR_ADD(&tree->nodes) = node;
    }
    return *slot;
}

/* A function with no name has one for each of its calls, so it cannot show a dispatch. */
static void note_call(struct tree *tree, uint32_t caller, uint32_t location, uint32_t callee)
{
    if (tree->nodes.at[callee].is_runtime)
        return;
    uint32_t *first = map_slot(&tree->callees, map_pair(caller, location));
    *first = *first != 0 ? *first : callee;
    tree->nodes.at[caller].dispatches |= *first != callee;
}

/* Returns the node of each stack. */
static uint32_t *grow(struct tree *tree)
{
    const struct profile *profile = tree->profile;
    uint32_t *nodes = NEW(uint32_t, profile->stacks.count);
    *VECTOR_ADD(&tree->nodes) = (struct node){.is_runtime = true};
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.at[i];
        const struct location *location = &profile->locations.at[stack.location - 1];
        nodes[i] = nodes[stack.caller];
        for (uint32_t j = location->line_count; j-- > 0;) {
            nodes[i] = child_of(tree, nodes[i], location, location->first_line + j);
            if (j + 1 == location->line_count && stack.caller != 0)
                note_call(tree, nodes[stack.caller], profile->stacks.at[stack.caller].location,
                          nodes[i]);
        }
    }
    return nodes;
}

/* By the first type, which counts events; less the blocks that stay from the start-up. */
static void weigh(struct tree *tree, const uint32_t *nodes)
{
    const struct profile *profile = tree->profile;
    int live = profile_find_type(profile, "inuse_objects");
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct label *trend =
            profile_find_label(profile, profile->samples.at[i].labels, "trend");
        bool is_startup = live >= 0 && trend != NULL &&
                          strcmp(profile_string(profile, trend->text), "startup") == 0;
        tree->nodes.at[nodes[profile->samples.at[i].stack]].weight +=
            (double)profile_values(profile, i)[0] -
            (is_startup ? (double)profile_values(profile, i)[live] : 0);
    }
    for (size_t i = tree->nodes.count; i-- > 1;)
        tree->nodes.at[tree->nodes.at[i].parent].weight += tree->nodes.at[i].weight;
}

static bool matters(const struct tree *tree, const struct node *node)
{
    return node->weight >= (double)FEWEST_EVENTS &&
           node->weight * (double)SMALLEST_SHARE >= tree->nodes.at[0].weight;
}

static bool leads_to_loop(const struct tree *tree, const struct node *node, int reach)
{
    static const char *const loops[] = {
        "*[lL]oop*", "*[mM]ain", "*[wW]orker", "*[wW]orker(*", "*_thread", "*rocess*[eE]vents*",
        "*_run",     "*::run(*", "*_cycle",    "*_forever",    "*spawn*"};
    if (node->dispatches ||
        wrappers_match(loops, COUNT_OF(loops), profile_string(tree->profile, node->name)))
        return true;
    for (uint32_t at = node->first_child; at != 0 && reach > 0;
         at = tree->nodes.at[at].next_sibling)
        if (tree->nodes.at[at].weight >= 0.9 * node->weight &&
            leads_to_loop(tree, &tree->nodes.at[at], reach - 1))
            return true;
    return false;
}

static void pick_handler(struct tree *tree, const struct node *node, int depth)
{
    if (!node->is_runtime)
        tree->any = tree->is_handler[node->name] = true;
    for (uint32_t at = node->first_child; at != 0 && node->is_runtime && depth < DEEPEST;
         at = tree->nodes.at[at].next_sibling)
        if (matters(tree, &tree->nodes.at[at]))
            pick_handler(tree, &tree->nodes.at[at], depth + 1);
}

/* `in_loop`: some function of the program above these has been taken for long-running. */
static void pick_below(struct tree *tree, const struct node *node, bool in_loop, int depth)
{
    bool any_loop = false;
    for (uint32_t at = node->first_child; at != 0 && !node->dispatches;
         at = tree->nodes.at[at].next_sibling)
        any_loop |= matters(tree, &tree->nodes.at[at]) &&
                    leads_to_loop(tree, &tree->nodes.at[at], FARTHEST_DISPATCH);
    for (uint32_t at = node->first_child; at != 0 && depth < DEEPEST;
         at = tree->nodes.at[at].next_sibling) {
        const struct node *child = &tree->nodes.at[at];
        if (!matters(tree, child))
            continue;
        if (!in_loop || (any_loop && leads_to_loop(tree, child, FARTHEST_DISPATCH)))
            pick_below(tree, child, in_loop || !child->is_runtime, depth + 1);
        else if (!any_loop)
            pick_handler(tree, child, depth);
    }
}

bool auto_roots_find(const struct profile *profile, bool *is_handler)
{
    struct tree tree = {.profile = profile};
    tree.is_handler = is_handler;
    uint32_t *nodes = grow(&tree);
    weigh(&tree, nodes);
    pick_below(&tree, &tree.nodes.at[0], false, 0);
    free(nodes);
    free(tree.nodes.at);
    map_free(&tree.children);
    map_free(&tree.callees);
    return tree.any;
}

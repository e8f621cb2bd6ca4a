#include "command/analyze/roots.h"

#include "command/analyze/auto_roots.h"
#include "command/profile/facts.h"
#include "common/base/values.h"

#include <fnmatch.h>
#include <string.h>

static bool is_named(const char *function, const char *name)
{
    size_t length = strlen(name);
    return (strncmp(function, name, length) == 0 && strchr("(", function[length]) != NULL) ||
           fnmatch(name, function, 0) == 0;
}

/* `is_root` is indexed by the text id of a function's name. */
static void mark_named(struct profile *profile, const char *word, bool *is_root)
{
    size_t length;
    const char *trimmed = values_trim(word, &length);
    AUTO_FREE char *name = memory_format("%.*s", (int)length, trimmed);
    bool found = false;
    for (uint32_t id = 1; length > 0 && id <= profile->functions.items.count; id++) {
        text_id function = profile_function_at(profile, id)->name;
        if (is_named(profile_string(profile, function), name))
            found = is_root[function] = true;
    }
    if (length > 0 && !found)
        facts_add(profile, FACT_ROOTS, "no stack has a function %s", name);
}

/* Splits `choice` at commas, except those inside the brackets of a C++ name. */
static void mark_listed(struct profile *profile, const char *choice, bool *is_root)
{
    int depth = 0;
    const char *end = choice + strlen(choice);
    for (const char *start = choice, *at = choice; at <= end; at++) {
        depth += (*at == '(' || *at == '<') - (depth > 0 && (*at == ')' || *at == '>'));
        if (at == end || (*at == ',' && depth == 0)) {
            AUTO_FREE char *word = memory_format("%.*s", (int)(at - start), start);
            mark_named(profile, word, is_root);
            start = at + 1;
        }
    }
}

struct stack_root {
    text_id root;
    bool is_entry; /* the stack ends in the root's own outermost call */
    bool is_cut;   /* its outermost frames are missing */
};

static text_id name_at(const struct profile *profile, uint32_t line)
{
    return profile_function_at(profile, profile->lines.at[line].function)->name;
}

/* For each stack, the outermost of its functions that is a root. */
static struct stack_root *find_roots(const struct profile *profile, const bool *is_root)
{
    struct stack_root *roots = NEW(struct stack_root, profile->stacks.count);
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location = profile_location_of(profile, i);
        uint32_t caller = profile->stacks.at[i].caller;
        const char *leaf = profile_string(profile, name_at(profile, location->first_line));
        roots[i].is_cut = caller != 0 ? roots[caller].is_cut : strcmp(leaf, "[truncated]") == 0;
        roots[i].root = roots[caller].root;
        for (uint32_t j = location->line_count; roots[i].root == 0 && j-- > 0;) {
            text_id name = name_at(profile, location->first_line + j);
            if (is_root[name])
                roots[i] = (struct stack_root){name, j == 0, roots[i].is_cut};
        }
    }
    return roots;
}

static uint32_t with_root(struct profile *profile, uint32_t set, text_id root)
{
    size_t count;
    const struct label *old = profile_label_set(profile, set, &count);
    AUTO_FREE struct label *labels = memcpy(NEW(struct label, count + 1), old, count * sizeof *old);
    labels[count] = (struct label){profile_text(profile, "root"), root, 0, 0};
    return profile_labels(profile, labels, count + 1);
}

/* A truncated stack may have lost its root, or show an inner call of it as the outermost. */
static bool has_cut_stacks(const struct profile *profile, const struct stack_root *roots)
{
    VECTOR_FOR_EACH (sample, &profile->samples)
        if (roots[sample->stack].is_cut &&
            profile_find_label(profile, sample->labels, "root") == NULL)
            return true;
    return false;
}

void roots_apply(struct profile *profile, const char *choice)
{
    AUTO_FREE bool *is_root = NEW(bool, profile->strings.items.count);
    if (!values_choice(choice, (const char *const[]){"auto", NULL}, &(uint64_t){0}))
        mark_listed(profile, choice, is_root);
    else if (!auto_roots_find(profile, is_root))
        facts_add(profile, FACT_ROOTS, "no function is called often enough from a loop");
    AUTO_FREE struct stack_root *stack_roots = find_roots(profile, is_root);
    if (has_cut_stacks(profile, stack_roots))
        facts_add(profile, FACT_ROOTS_CUT,
                  "some stacks are too deep to show their root, so roots and "
                  "counts of calls may be too low; raise HEAPLEDGER_DEPTH");
    int calls = profile_find_type(profile, "calls");
    if (calls >= 0 && profile_find_type(profile, "root_entries") < 0)
        profile_add_type(profile, "root_entries", "count");
    int entries = profile_find_type(profile, "root_entries");
    AUTO(map_free) struct map sets = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.at[i];
        struct stack_root found = stack_roots[sample->stack];
        int64_t *values = profile_values(profile, i);
        if (profile_find_label(profile, sample->labels, "root") != NULL)
            continue;
        if (calls >= 0) {
            values[calls] = found.root != 0 ? values[calls] : 0;
            values[entries] = found.is_entry ? values[calls] : 0;
        }
        if (found.root == 0)
            continue;
        uint32_t *set = map_slot(&sets, map_pair(sample->labels, found.root));
        *set = *set != 0 ? *set : with_root(profile, sample->labels, found.root);
        sample->labels = *set;
    }
}

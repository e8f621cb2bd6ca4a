#include "command/analyze/roots.h"

#include "command/analyze/auto_roots.h"
#include "command/profile/facts.h"
#include "common/base/values.h"

#include <fnmatch.h>
#include <string.h>

typedef VECTOR(char *) name_list;

/* Splits at commas, except those inside the brackets of a C++ name. */
static name_list split(const char *choice)
{
    name_list names = {0};
    int depth = 0;
    for (const char *start = choice, *at = choice;; at++) {
        depth += (*at == '(' || *at == '<') - (depth > 0 && (*at == ')' || *at == '>'));
        if (*at != '\0' && (*at != ',' || depth > 0))
            continue;
        char *word = memory_format("%.*s", (int)(at - start), start);
        size_t length;
        const char *trimmed = values_trim(word, &length);
        if (length > 0)
            *VECTOR_ADD(&names) = memory_format("%.*s", (int)length, trimmed);
        free(word);
        start = at + 1;
        if (*at == '\0')
            return names;
    }
}

static bool is_named(const char *function, const char *name)
{
    size_t length = strlen(name);
    return (strncmp(function, name, length) == 0 && strchr("(", function[length]) != NULL) ||
           fnmatch(name, function, 0) == 0;
}

/* `is_root` is indexed by the text id of a function's name. */
static void mark_named(struct profile *profile, const char *choice, bool *is_root)
{
    name_list names = split(choice);
    for (size_t i = 0; i < names.count; i++) {
        bool found = false;
        for (uint32_t id = 1; id <= profile->functions.items.count; id++) {
            text_id function = profile_function_at(profile, id)->name;
            if (is_named(profile_string(profile, function), names.at[i]))
                found = is_root[function] = true;
        }
        if (!found)
            facts_add(profile, FACT_ROOTS, "no stack has a function %s", names.at[i]);
        free(names.at[i]);
    }
    free(names.at);
}

struct stack_root {
    text_id root;
    bool is_entry; /* the stack ends in the root's own outermost call */
};

/* For each stack, the outermost of its functions that is a root. */
static struct stack_root *find_roots(const struct profile *profile, const bool *is_root)
{
    struct stack_root *stack_roots = NEW(struct stack_root, profile->stacks.count);
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location = profile_location_of(profile, i);
        stack_roots[i].root = stack_roots[profile->stacks.at[i].caller].root;
        for (uint32_t j = location->line_count; stack_roots[i].root == 0 && j-- > 0;) {
            text_id name =
                profile_function_at(profile, profile->lines.at[location->first_line + j].function)
                    ->name;
            stack_roots[i] =
                is_root[name] ? (struct stack_root){name, j == 0} : (struct stack_root){0};
        }
    }
    return stack_roots;
}

static uint32_t with_root(struct profile *profile, uint32_t set, text_id root)
{
    size_t count;
    const struct label *old = profile_label_set(profile, set, &count);
    struct label *labels = memcpy(NEW(struct label, count + 1), old, count * sizeof *old);
    labels[count] = (struct label){profile_text(profile, "root"), root, 0, 0};
    set = profile_labels(profile, labels, count + 1);
    free(labels);
    return set;
}

/* A truncated stack may have lost its root, or show an inner call of it as the outermost. */
static bool has_cut_stacks(const struct profile *profile)
{
    bool *is_cut = NEW(bool, profile->stacks.count);
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.at[i];
        struct line line = profile->lines.at[profile_location_of(profile, i)->first_line];
        text_id name = profile_function_at(profile, line.function)->name;
        is_cut[i] = stack.caller != 0 ? is_cut[stack.caller]
                                      : strcmp(profile_string(profile, name), "[truncated]") == 0;
    }
    bool any = false;
    for (size_t i = 0; i < profile->samples.count; i++)
        any |= is_cut[profile->samples.at[i].stack] &&
               profile_find_label(profile, profile->samples.at[i].labels, "root") == NULL;
    free(is_cut);
    return any;
}

void roots_apply(struct profile *profile, const char *choice)
{
    bool *is_root = NEW(bool, profile->strings.items.count);
    if (!values_choice(choice, (const char *const[]){"auto", NULL}, &(uint64_t){0}))
        mark_named(profile, choice, is_root);
    else if (!auto_roots_find(profile, is_root))
        facts_add(profile, FACT_ROOTS, "no function is called often enough from a loop");
    if (has_cut_stacks(profile))
        facts_add(profile, FACT_ROOTS_CUT,
                  "some stacks are too deep to show their root, so roots and "
                  "counts of calls may be too low; raise HEAPLEDGER_DEPTH");
    struct stack_root *stack_roots = find_roots(profile, is_root);
    int calls = profile_find_type(profile, "calls");
    if (calls >= 0 && profile_find_type(profile, "root_entries") < 0)
        profile_add_type(profile, "root_entries", "count");
    int entries = profile_find_type(profile, "root_entries");
    struct map sets = {0};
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
    map_free(&sets);
    free(stack_roots);
    free(is_root);
}

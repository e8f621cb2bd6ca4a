#include "command/analyze/roots.h"

#include "command/analyze/auto_roots.h"
#include "common/base/values.h"

#include <fnmatch.h>
#include <string.h>

typedef VECTOR(char *) name_list;

/* Commas inside a C++ name's brackets do not end it. */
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

/* `is_root` is by the text of a function's name. */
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
            profile_comment(profile, "roots: no stack has a function %s", names.at[i]);
        free(names.at[i]);
    }
    free(names.at);
}

struct rooting {
    text_id root;
    bool is_entry; /* the stack ends in the root's own outermost call */
};

static struct rooting *find_roots(const struct profile *profile, const bool *is_root)
{
    struct rooting *rootings = NEW(struct rooting, profile->stacks.count);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location =
            &profile->locations.at[profile->stacks.at[i].location - 1];
        rootings[i].root = rootings[profile->stacks.at[i].caller].root;
        for (uint32_t j = location->line_count; rootings[i].root == 0 && j-- > 0;) {
            text_id name =
                profile_function_at(profile, profile->lines.at[location->first_line + j].function)
                    ->name;
            rootings[i] = is_root[name] ? (struct rooting){name, j == 0} : (struct rooting){0};
        }
    }
    return rootings;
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

/* Such a stack may have lost its root, or show an inner call of it as the outermost. */
static bool has_cut_stacks(const struct profile *profile)
{
    bool *is_cut = NEW(bool, profile->stacks.count);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.at[i];
        struct line line = profile->lines.at[profile->locations.at[stack.location - 1].first_line];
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
        profile_comment(profile, "roots: no function is called often enough from a loop");
    if (has_cut_stacks(profile))
        profile_comment(profile,
                        ROOTS_CUT ": some stacks are too deep to show their root, so roots and "
                                  "counts of calls may be too low; raise HEAPLEDGER_DEPTH");
    struct rooting *rootings = find_roots(profile, is_root);
    int calls = profile_find_type(profile, "calls");
    if (calls >= 0 && profile_find_type(profile, "root_entries") < 0)
        profile_add_type(profile, "root_entries", "count");
    int entries = profile_find_type(profile, "root_entries");
    struct map sets = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample *sample = &profile->samples.at[i];
        struct rooting rooting = rootings[sample->stack];
        int64_t *values = profile_values(profile, i);
        if (profile_find_label(profile, sample->labels, "root") != NULL)
            continue;
        if (calls >= 0) {
            values[calls] = rooting.root != 0 ? values[calls] : 0;
            values[entries] = rooting.is_entry ? values[calls] : 0;
        }
        if (rooting.root == 0)
            continue;
        uint32_t *set = map_slot(&sets, map_pair(sample->labels, rooting.root));
        *set = *set != 0 ? *set : with_root(profile, sample->labels, rooting.root);
        sample->labels = *set;
    }
    map_free(&sets);
    free(rootings);
    free(is_root);
}

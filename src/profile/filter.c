#include "profile/filter.h"

#include "base/values.h"

#include <string.h>

/* `wanted` is by stack, or else by label set. */
static void keep(struct profile *profile, const bool *wanted, bool by_stack)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.at[i];
        if (!wanted[by_stack ? sample.stack : sample.labels])
            continue;
        memmove(profile_values(profile, count), profile_values(profile, i),
                profile->types.count * sizeof(int64_t));
        profile->samples.at[count++] = sample;
    }
    profile->samples.count = count;
    profile->values.count = count * profile->types.count;
    profile->moments.count = profile->shares.count = 0;
}

static bool text_matches(const struct profile *profile, const regex_t *pattern, text_id text)
{
    return text != 0 && regexec(pattern, profile_string(profile, text), 0, NULL, 0) == 0;
}

void filter_by_frame(struct profile *profile, const regex_t *pattern, bool keep_matches)
{
    bool *functions = NEW(bool, profile->functions.items.count + 1);
    for (uint32_t id = 1; id <= profile->functions.items.count; id++) {
        const struct function *function = profile_function_at(profile, id);
        functions[id] = text_matches(profile, pattern, function->name) ||
                        text_matches(profile, pattern, function->file);
    }
    bool *stacks = NEW(bool, profile->stacks.count);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location =
            &profile->locations.at[profile->stacks.at[i].location - 1];
        stacks[i] = stacks[profile->stacks.at[i].caller];
        for (uint32_t j = 0; j < location->line_count; j++)
            stacks[i] |= functions[profile->lines.at[location->first_line + j].function];
    }
    for (size_t i = 0; i < profile->stacks.count; i++)
        stacks[i] = stacks[i] == keep_matches;
    keep(profile, stacks, true);
    free(stacks);
    free(functions);
}

static bool number_matches(int64_t number, const char *value)
{
    char *low = memory_copy_string(value);
    char *colon = strchr(low, ':');
    const char *high = colon != NULL ? colon + 1 : low;
    if (colon != NULL)
        *colon = '\0';
    uint64_t least = 0;
    uint64_t most = INT64_MAX;
    bool valid =
        (*low == '\0' || values_size(low, &least)) && (*high == '\0' || values_size(high, &most));
    free(low);
    return valid && number >= (int64_t)least && number <= (int64_t)most;
}

void filter_by_label(struct profile *profile, const char *key, const char *value)
{
    bool *sets = NEW(bool, profile->label_sets.items.count);
    for (uint32_t i = 0; i < profile->label_sets.items.count; i++) {
        size_t count;
        for (const struct label *label = profile_label_set(profile, i, &count); count-- > 0;
             label++)
            if (strcmp(profile_string(profile, label->key), key) == 0)
                sets[i] |= label->text != 0
                               ? strcmp(profile_string(profile, label->text), value) == 0
                               : number_matches(label->number, value);
    }
    keep(profile, sets, false);
    free(sets);
}

bool filter_knows_label(const struct profile *profile, const char *key)
{
    for (uint32_t i = 0; i < profile->label_sets.items.count; i++)
        if (profile_find_label(profile, i, key) != NULL)
            return true;
    return false;
}

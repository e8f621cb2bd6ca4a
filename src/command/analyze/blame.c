#include "command/analyze/blame.h"

#include "command/profile/wrappers.h"

static bool is_wrapper(const struct profile *profile, uint32_t id,
                       const struct blame_options *options)
{
    const char *name = profile_string(profile, profile_function_at(profile, id)->name);
    const char *file = profile_string(profile, profile_function_at(profile, id)->file);
    return wrappers_match(options->wrappers.at, options->wrappers.count, name) ||
           (!options->off && wrappers_include(name, file));
}

struct blame blame_make(const struct profile *profile, const struct blame_options *options)
{
    struct blame blame = {NEW(bool, profile->functions.items.count + 1),
                          NEW(uint32_t, profile->stacks.count)};
    for (uint32_t id = 1; id <= profile->functions.items.count; id++)
        blame.is_wrapper[id] = is_wrapper(profile, id, options);
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location = profile_location_of(profile, i);
        blame.lines[i] = blame.lines[profile->stacks.at[i].caller];
        for (uint32_t j = location->line_count; j-- > 0;)
            if (!blame.is_wrapper[profile->lines.at[location->first_line + j].function])
                blame.lines[i] = location->first_line + j + 1;
    }
    for (uint32_t i = 1; i < profile->stacks.count; i++)
        if (blame.lines[i] == 0)
            blame.lines[i] = profile_location_of(profile, i)->first_line + 1;
    return blame;
}

void blame_free(struct blame *blame)
{
    free(blame->is_wrapper);
    free(blame->lines);
}

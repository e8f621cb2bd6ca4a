#include "command/analyze/blame.h"

#include "command/profile/wrappers.h"
#include "common/base/text.h"

#include <string.h>

enum { LONGEST_ARGUMENTS = 14 };

static bool is_wrapper(const struct profile *profile, uint32_t id,
                       const struct blame_options *options)
{
    const char *name = profile_string(profile, profile_function_at(profile, id)->name);
    const char *file = profile_string(profile, profile_function_at(profile, id)->file);
    return wrappers_match(options->wrappers.at, options->wrappers.count, name) ||
           (!options->off && wrappers_include(name, file));
}

void blame_init(struct blame *blame, const struct profile *profile,
                const struct blame_options *options)
{
    blame->is_wrapper = NEW(bool, profile->functions.items.count + 1);
    for (uint32_t id = 1; id <= profile->functions.items.count; id++)
        blame->is_wrapper[id] = is_wrapper(profile, id, options);
    blame->lines = NEW(uint32_t, profile->stacks.count);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location =
            &profile->locations.at[profile->stacks.at[i].location - 1];
        blame->lines[i] = blame->lines[profile->stacks.at[i].caller];
        for (uint32_t line = location->first_line + location->line_count;
             line > location->first_line; line--)
            if (!blame->is_wrapper[profile->lines.at[line - 1].function])
                blame->lines[i] = line;
    }
    for (size_t i = 1; i < profile->stacks.count; i++)
        if (blame->lines[i] == 0)
            blame->lines[i] =
                profile->locations.at[profile->stacks.at[i].location - 1].first_line + 1;
}

void blame_free(struct blame *blame)
{
    free(blame->is_wrapper);
    free(blame->lines);
}

/* The length of the balanced <...> at `open`, or 0. */
static size_t arguments_length(const char *open)
{
    size_t depth = 0;
    for (const char *at = open; *at != '\0'; at++) {
        depth += *at == '<';
        if (*at == '>' && at[-1] != '-' && --depth == 0)
            return (size_t)(at + 1 - open);
    }
    return 0;
}

char *blame_short_name(const char *name)
{
    size_t room = strlen(name) + 1;
    struct text shortened = text_in(NEW(char, room), room);
    bool balanced = true;
    for (const char *at = name; *at != '\0';) {
        size_t before = (size_t)(at - name);
        /* Rust's <Type as Trait> starts a name or follows ::, and is no list of arguments. */
        bool opens = balanced && *at == '<' && before > 0 && at[-1] != ':' && at[-1] != '<' &&
                     !(before >= strlen("operator") &&
                       text_starts_with(at - strlen("operator"), "operator"));
        size_t length = opens ? arguments_length(at) : 1;
        balanced &= length != 0;
        length = MAX(length, (size_t)1);
        if (length > LONGEST_ARGUMENTS)
            text_add(&shortened, "<…>");
        else
            text_add_bytes(&shortened, at, length);
        at += length;
    }
    return shortened.start;
}

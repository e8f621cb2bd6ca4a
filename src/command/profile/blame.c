#include "command/profile/blame.h"

#include "command/profile/wrappers.h"
#include "common/base/assert.h"
#include "common/base/text.h"

enum blame_role {
    ROLE_PROGRAM,
    ROLE_WRAPPER,
    ROLE_TEMPLATE,  /* a wrapper, unless the C library calls it */
    ROLE_ALLOCATOR, /* a wrapper, with all that it calls */
};

static enum blame_role role_of(const struct profile *profile, uint32_t id,
                               const struct blame_options *options)
{
    const char *name = profile_string(profile, profile_function_at(profile, id)->name);
    const char *file = profile_string(profile, profile_function_at(profile, id)->file);
    bool is_known = !options->off && wrappers_include(name, file);
    if (is_known && wrappers_is_allocator(name))
        return ROLE_ALLOCATOR;
    if (wrappers_match(options->wrappers.at, options->wrappers.count, name))
        return ROLE_WRAPPER;
    if (!is_known)
        return ROLE_PROGRAM;
    return wrappers_is_template(name) ? ROLE_TEMPLATE : ROLE_WRAPPER;
}

static uint32_t function_in(const struct profile *profile, const struct location *location,
                            uint32_t line)
{
    return profile->lines.at[location->first_line + line].function;
}

/* The way into an allocator may be inlined without a trace. So a function that it calls in one
 * stack belongs to the allocator in all. */
static void find_allocator_parts(const struct profile *profile, enum blame_role *roles)
{
    AUTO_FREE bool *is_part = NEW(bool, profile->functions.items.count + 1);
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        uint32_t above = profile->stacks.at[i].caller;
        uint32_t caller =
            above != 0 ? function_in(profile, profile_location_of(profile, above), 0) : 0;
        const struct location *location = profile_location_of(profile, i);
        for (uint32_t j = location->line_count; j-- > 0;) {
            uint32_t function = function_in(profile, location, j);
            is_part[function] |= roles[caller] == ROLE_ALLOCATOR;
            caller = function;
        }
    }
    for (uint32_t id = 1; id <= profile->functions.items.count; id++)
        if (is_part[id] && roles[id] == ROLE_PROGRAM)
            roles[id] = ROLE_ALLOCATOR;
}

static uint32_t *find_lines(const struct profile *profile, const enum blame_role *roles)
{
    uint32_t *lines = NEW(uint32_t, profile->stacks.count);
    AUTO_FREE bool *in_allocator = NEW(bool, profile->stacks.count);
    AUTO_FREE bool *in_c_library = NEW(bool, profile->mappings.count + 1);
    for (size_t i = 0; i < profile->mappings.count; i++)
        in_c_library[i + 1] = wrappers_is_c_library(
            text_base_name(profile_string(profile, profile->mappings.at[i].path)));
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location = profile_location_of(profile, i);
        uint32_t caller = profile->stacks.at[i].caller;
        ASSERT(caller < i && location->line_count > 0);
        lines[i] = lines[caller];
        in_allocator[i] = in_allocator[caller];
        bool is_callback =
            caller != 0 && in_c_library[profile_location_of(profile, caller)->mapping];
        for (uint32_t j = location->line_count; j-- > 0 && !in_allocator[i]; is_callback = false) {
            enum blame_role role = roles[function_in(profile, location, j)];
            in_allocator[i] = role == ROLE_ALLOCATOR;
            if (role == ROLE_PROGRAM || (role == ROLE_TEMPLATE && is_callback))
                lines[i] = location->first_line + j + 1;
        }
    }
    for (uint32_t i = 1; i < profile->stacks.count; i++)
        if (lines[i] == 0)
            lines[i] = profile_location_of(profile, i)->first_line + 1;
    return lines;
}

struct blame blame_make(const struct profile *profile, const struct blame_options *options)
{
    static const struct blame_options built_in;
    size_t count = profile->functions.items.count + 1;
    AUTO_FREE enum blame_role *roles = NEW(enum blame_role, count);
    bool has_allocator = false;
    for (uint32_t id = 1; id < count; id++) {
        roles[id] = role_of(profile, id, options != NULL ? options : &built_in);
        has_allocator |= roles[id] == ROLE_ALLOCATOR;
    }
    if (has_allocator)
        find_allocator_parts(profile, roles);
    struct blame blame = {NEW(bool, count), find_lines(profile, roles)};
    for (uint32_t id = 1; id < count; id++)
        blame.is_wrapper[id] = roles[id] != ROLE_PROGRAM;
    return blame;
}

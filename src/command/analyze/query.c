#include "command/analyze/query.h"

#include "command/profile/wrappers.h"
#include "common/base/assert.h"
#include "common/base/hash.h"

static bool is_wrapper(const struct profile *profile, uint32_t id,
                       const struct blame_options *blame)
{
    const char *name = profile_string(profile, profile_function_at(profile, id)->name);
    const char *file = profile_string(profile, profile_function_at(profile, id)->file);
    if (blame != NULL && wrappers_match(blame->wrappers.at, blame->wrappers.count, name))
        return true;
    return (blame == NULL || !blame->off) && wrappers_include(name, file);
}

struct query query_make(struct profile *profile, int type, const struct blame_options *blame)
{
    bool *wrappers = NEW(bool, profile->functions.items.count + 1);
    uint32_t *lines = NEW(uint32_t, profile->stacks.count);
    AUTO_FREE bool *allocators = NEW(bool, profile->functions.items.count + 1);
    AUTO_FREE bool *in_allocator = NEW(bool, profile->stacks.count);
    for (uint32_t id = 1; id <= profile->functions.items.count; id++) {
        wrappers[id] = is_wrapper(profile, id, blame);
        allocators[id] =
            wrappers[id] && (blame == NULL || !blame->off) &&
            wrappers_is_allocator(profile_string(profile, profile_function_at(profile, id)->name));
    }
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location = profile_location_of(profile, i);
        ASSERT(profile->stacks.at[i].caller < i && location->line_count > 0);
        lines[i] = lines[profile->stacks.at[i].caller];
        in_allocator[i] = in_allocator[profile->stacks.at[i].caller];
        for (uint32_t j = location->line_count; j-- > 0 && !in_allocator[i];) {
            uint32_t function = profile->lines.at[location->first_line + j].function;
            in_allocator[i] = allocators[function];
            if (!wrappers[function])
                lines[i] = location->first_line + j + 1;
        }
    }
    for (uint32_t i = 1; i < profile->stacks.count; i++)
        if (lines[i] == 0)
            lines[i] = profile_location_of(profile, i)->first_line + 1;
    return (struct query){profile, amount_type_make(profile, type), wrappers,
                          .blamed_lines = lines};
}

void query_free(struct query *query)
{
    amount_type_free(&query->type);
    free(query->is_wrapper);
    free(query->blamed_lines);
}

struct site query_site_at(const struct query *query, uint32_t line)
{
    struct line found = query->profile->lines.at[line];
    const struct function *function = profile_function_at(query->profile, found.function);
    return (struct site){function->name, function->file, query->ignores_lines ? 0 : found.number};
}

struct site query_site_of(const struct query *query, uint32_t stack)
{
    if (stack == 0)
        return (struct site){.function = profile_text(query->profile, QUERY_NO_STACK)};
    return query_site_at(query, query->blamed_lines[stack] - 1);
}

bool query_may_be_inlined(const struct query *query, uint32_t stack)
{
    if (stack == 0)
        return false;
    const struct profile *profile = query->profile;
    const struct function *function =
        profile_function_at(profile, profile->lines.at[query->blamed_lines[stack] - 1].function);
    static const char *const rust_symbols[] = {"_ZN*17h????????????????E*", "_R[INC]*"};
    return function->file == 0 &&
           (wrappers_may_hide_code(profile_string(profile, function->name), "") ||
            wrappers_match(rust_symbols, COUNT_OF(rust_symbols),
                           profile_string(profile, function->system_name)));
}

/* The file is ignored with the line, as another build may have been made in another folder. */
uint64_t query_site_key(const struct query *query, struct site site)
{
    return hash_step(hash_word(site.function),
                     query->ignores_lines ? 0 : map_pair(site.file, site.line));
}

struct query_frames query_frames_of(const struct query *query, uint32_t stack)
{
    const struct profile *profile = query->profile;
    struct query_frames frames = {0};
    bool reached_site = false;
    for (uint32_t at = stack; at != 0; at = profile->stacks.at[at].caller) {
        const struct location *location = profile_location_of(profile, at);
        for (uint32_t i = 0; i < location->line_count; i++) {
            reached_site |= location->first_line + i + 1 == query->blamed_lines[stack];
            frames.blamed += !reached_site;
            *VECTOR_ADD(&frames) = query_site_at(query, location->first_line + i);
        }
    }
    return frames;
}

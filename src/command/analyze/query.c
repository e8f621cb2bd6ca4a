#include "command/analyze/query.h"

#include "common/base/hash.h"

struct query query_make(struct profile *profile, int type, const struct blame_options *blame)
{
    return (struct query){
        profile, amount_type_make(profile, type),
        .blame = blame_make(profile, blame != NULL ? blame : &(struct blame_options){0})};
}

void query_free(struct query *query)
{
    amount_type_free(&query->type);
    blame_free(&query->blame);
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
    return query_site_at(query, query->blame.lines[stack] - 1);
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
            reached_site |= location->first_line + i + 1 == query->blame.lines[stack];
            frames.blamed += !reached_site;
            *VECTOR_ADD(&frames) = query_site_at(query, location->first_line + i);
        }
    }
    return frames;
}

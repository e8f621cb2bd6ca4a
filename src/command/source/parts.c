#include "command/source/parts.h"

#include "command/profile/filter.h"
#include "command/profile/merge.h"
#include "command/report/report.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#include <string.h>

struct profile *parts_add(part_list *parts, char *source, char *process)
{
    struct part *part = VECTOR_ADD(parts);
    *part = (struct part){0};
    part->source = source;
    part->process = process;
    return &part->profile;
}

static void free_part(struct part *part)
{
    profile_free(&part->profile);
    free(part->source);
    free(part->process);
}

void parts_drop_last(part_list *parts)
{
    free_part(&parts->at[--parts->count]);
}

void parts_copy_notices(struct profile *into, const struct profile *from, const char *prefix)
{
    for (size_t i = 0; i < from->comments.count; i++) {
        const char *comment = profile_string(from, from->comments.at[i]);
        bool is_hidden =
            !report_is_notice(comment) && profile_comment_value(comment, "unmeasured") == NULL;
        if (is_hidden || profile_comment_value(comment, "inherited") != NULL)
            continue;
        profile_comment(into, "%s%s",
                        comment[0] == '#' || profile_comment_value(comment, "sample") ? "" : prefix,
                        comment);
        for (size_t j = 0; j + 1 < into->comments.count; j++)
            into->comments.count -=
                into->comments.at[j] == into->comments.at[into->comments.count - 1];
    }
}

static bool is_derived(const struct profile *profile)
{
    return profile_find_comment(profile, "processes") || profile_find_comment(profile, "filter") ||
           profile_find_comment(profile, "old");
}

/* Files that were renamed or copied still show which process they are of. */
static bool is_superseded(const part_list *parts, size_t index)
{
    const struct profile *profile = &parts->at[index].profile;
    const char *pid = profile_find_comment(profile, "pid");
    for (size_t i = 0; pid != NULL && i < parts->count; i++) {
        const struct profile *other = &parts->at[i].profile;
        if (profile_start(other) != profile_start(profile))
            continue;
        const char *its = profile_find_comment(other, "pid");
        if (its != NULL && strcmp(pid, its) == 0 &&
            (other->time > profile->time || (other->time == profile->time && i > index)))
            return true;
    }
    return false;
}

/* A report that was saved beside its sources would count them again. */
static void drop_repeats(part_list *parts)
{
    bool any_original = false;
    for (size_t i = 0; i < parts->count; i++)
        any_original |= !is_derived(&parts->at[i].profile);
    bool *dropped = NEW(bool, parts->count);
    for (size_t i = 0; i < parts->count; i++) {
        dropped[i] = any_original && is_derived(&parts->at[i].profile);
        if (dropped[i]) {
            terminal_complain("leaving out %s, which was made from other profiles",
                              parts->at[i].source);
            profile_free(&parts->at[i].profile);
        }
    }
    for (size_t i = 0; i < parts->count; i++)
        dropped[i] |= is_superseded(parts, i);
    size_t count = 0;
    for (size_t i = 0; i < parts->count; i++) {
        if (dropped[i])
            free_part(&parts->at[i]);
        else
            parts->at[count++] = parts->at[i];
    }
    parts->count = count;
    free(dropped);
}

static char *merge_part(struct profile *merged, const struct part *part)
{
    if (!merge_profile(merged, &part->profile,
                       (struct merge_options){.key = "process", .value = part->process}))
        return memory_format("cannot merge %s: it shares no sample type with the other profiles",
                             part->source);
    /* That one small command allocated nothing says nothing of the whole. */
    const char *warning = profile_find_comment(&part->profile, "warning");
    if (warning == NULL || !text_starts_with(warning, "no allocation"))
        parts_copy_notices(merged, &part->profile, "");
    return NULL;
}

/* For what holds of one process, but not of the whole. */
static void drop_comments(struct profile *profile, const char *key)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->comments.count; i++)
        if (profile_comment_value(profile_string(profile, profile->comments.at[i]), key) == NULL)
            profile->comments.at[count++] = profile->comments.at[i];
    profile->comments.count = count;
}

static char *combine(part_list *parts, struct profile *merged)
{
    drop_repeats(parts);
    if (parts->count == 1) {
        profile_free(merged);
        *merged = parts->at[0].profile;
        parts->at[0].profile = (struct profile){0};
        return NULL;
    }
    char *fault = NULL;
    for (size_t i = 0; fault == NULL && i < parts->count; i++)
        fault = merge_part(merged, &parts->at[i]);
    if (filter_knows_label(merged, "root"))
        drop_comments(merged, "roots");
    profile_comment(merged, "processes: %zu, merged%s", parts->count,
                    profile_find_type(merged, "peak_space") >= 0
                        ? "; their peaks are added, which gives an upper bound"
                        : "");
    return fault;
}

char *parts_finish(part_list *parts, char *fault, struct profile *merged)
{
    profile_init(merged);
    if (fault == NULL)
        fault = combine(parts, merged);
    while (parts->count > 0)
        parts_drop_last(parts);
    free(parts->at);
    return fault;
}

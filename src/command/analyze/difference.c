#include "command/analyze/difference.h"

#include "command/profile/facts.h"
#include "command/profile/merge.h"

bool difference_make(struct profile *change, const struct profile *old, const char *old_name,
                     const struct profile *new, const char *new_name)
{
    profile_init(change);
    if (!merge_profile(change, new, (struct merge_options){0}) ||
        !merge_profile(change, old, (struct merge_options){MERGE_BASE_LABEL, "true", true}))
        return false;
    profile_drop_history(change);
    facts_add(change, FACT_OLD, "%s", old_name);
    facts_copy_notices(change, old, "old ");
    facts_add(change, FACT_NEW, "%s", new_name);
    facts_copy_notices(change, new, "new ");
    return true;
}

/* Whether `other` has the same build of the program, and of each module that has line numbers. */
static bool has_builds_of(const struct profile *other, const struct profile *profile)
{
    struct interner ids = {0};
    for (size_t i = 0; i < other->mappings.count; i++)
        interner_string(&ids, profile_string(other, other->mappings.at[i].build_id));
    bool all = profile->mappings.count > 0;
    for (size_t i = 0; i < profile->mappings.count; i++) {
        const struct mapping *mapping = &profile->mappings.at[i];
        const char *id = profile_string(profile, mapping->build_id);
        if (i == 0 || mapping->has_lines)
            all &= id[0] != '\0' && interner_has(&ids, id);
    }
    interner_free(&ids);
    return all;
}

bool difference_has_same_builds(const struct profile *old, const struct profile *new)
{
    return has_builds_of(new, old) && has_builds_of(old, new);
}

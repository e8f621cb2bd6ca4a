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
    AUTO(interner_free) struct interner ids = {0};
    VECTOR_FOR_EACH (mapping, &other->mappings)
        interner_string(&ids, profile_string(other, mapping->build_id));
    bool all = profile->mappings.count > 0;
    VECTOR_FOR_EACH (mapping, &profile->mappings) {
        const char *id = profile_string(profile, mapping->build_id);
        if (mapping == profile->mappings.at || mapping->has_lines)
            all &= id[0] != '\0' && interner_has(&ids, id);
    }
    return all;
}

bool difference_has_same_builds(const struct profile *old, const struct profile *new)
{
    return has_builds_of(new, old) && has_builds_of(old, new);
}

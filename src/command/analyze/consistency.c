#include "command/analyze/consistency.h"

static char *check_samples(const struct profile *profile)
{
    int objects = profile_find_type(profile, "inuse_objects");
    int space = profile_find_type(profile, "inuse_space");
    for (size_t i = 0; i < profile->samples.count; i++) {
        const int64_t *values = profile_values(profile, i);
        for (size_t type = 0; type < profile->types.count; type++)
            if (values[type] < 0)
                return memory_format("sample %zu has a negative %s", i + 1,
                                     profile_string(profile, profile->types.at[type].name));
        if (objects >= 0 && space >= 0 && values[objects] == 0 && values[space] != 0)
            return memory_format("sample %zu has live bytes, but no live blocks", i + 1);
    }
    return NULL;
}

static char *check_totals(const struct profile *profile)
{
    static const char *const orders[][2] = {{"inuse_objects", "alloc_objects"},
                                            {"inuse_space", "alloc_space"},
                                            {"temp_objects", "alloc_objects"},
                                            {"inuse_space", "peak_space"},
                                            {"peak_space", "alloc_space"}};
    /* Estimates are rounded apart, and pools add blocks that were never allocated. */
    if (profile->period > 1 || profile_find_type(profile, "pool_space") >= 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        int lower = profile_find_type(profile, orders[i][0]);
        int upper = profile_find_type(profile, orders[i][1]);
        if (upper >= 0 && profile_total(profile, lower) > profile_total(profile, upper))
            return memory_format("its %s is larger than its %s", orders[i][0], orders[i][1]);
    }
    return NULL;
}

char *consistency_check(const struct profile *profile)
{
    const char *damage = profile_find_comment(profile, "damage");
    if (damage != NULL)
        return memory_format("it is partial, as its ledger was damaged: %s", damage);
    if (profile_find_comment(profile, "trigger") == NULL ||
        profile_find_comment(profile, "filter") != NULL)
        return NULL;
    char *fault = check_samples(profile);
    return fault != NULL ? fault : check_totals(profile);
}

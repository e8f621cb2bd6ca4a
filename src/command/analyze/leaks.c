#include "command/analyze/leaks.h"

#include "command/profile/facts.h"
#include "common/base/hash.h"

#include <string.h>

static text_id label_text(const struct profile *profile, size_t sample, const char *key)
{
    const struct label *label =
        profile_find_label(profile, profile->samples.at[sample].labels, key);
    return label != NULL ? label->text : 0;
}

const char *leaks_label(const struct profile *profile, size_t sample, const char *key)
{
    return profile_string(profile, label_text(profile, sample, key));
}

bool leaks_is_lost(const struct profile *profile, size_t sample)
{
    const char *reach = leaks_label(profile, sample, "reach");
    return strcmp(reach, "lost") == 0 || strcmp(reach, "indirect") == 0;
}

static void add_finding(struct finding *sum, const struct finding *more)
{
    sum->gain = profile_sum(sum->gain, more->gain);
    sum->live = profile_sum(sum->live, more->live);
    sum->blocks = profile_sum(sum->blocks, more->blocks);
    sum->rate = MIN(sum->rate + more->rate, 1e18);
    sum->variance += more->variance;
    for (size_t i = 0; i < FINDING_LEVELS; i++)
        sum->levels[i] = profile_sum(sum->levels[i], more->levels[i]);
}

static int fastest_first(const void *a, const void *b)
{
    const struct finding *first = &((const struct leaks_growth *)a)->finding;
    const struct finding *second = &((const struct leaks_growth *)b)->finding;
    int order = first->has_stopped ? COMPARE(second->gain, first->gain)
                                   : COMPARE(second->rate, first->rate);
    return order != 0 ? order : COMPARE(first->stack, second->stack);
}

static leaks_growth_list find_growths(const struct query *query, bool stopped)
{
    leaks_growth_list list = {0};
    VECTOR_FOR_EACH (finding, &query->profile->findings)
        if (finding->has_stopped == stopped)
            *VECTOR_ADD(&list) =
                (struct leaks_growth){query_site_of(query, finding->stack), .finding = *finding};
    /* Sorting first makes each site's fastest stack the one that the others are added to. */
    VECTOR_SORT(&list, fastest_first);
    AUTO(map_free) struct map by_site = {0};
    VECTOR_FOR_EACH (growth, &list) {
        uint32_t *slot = map_slot(&by_site, query_site_key(query, growth->site));
        if (*slot != 0) {
            add_finding(&list.at[*slot - 1].finding, &growth->finding);
        } else {
            *slot = (uint32_t)by_site.count;
            list.at[*slot - 1] = *growth;
        }
    }
    list.count = by_site.count;
    VECTOR_SORT(&list, fastest_first);
    return list;
}

struct leaks_builder {
    leaks_blocks_list list;
    struct map by_key;
};

static void add_blocks(struct leaks_builder *builder, const struct query *query,
                       struct leaks_blocks more, text_id holder)
{
    uint32_t *slot =
        map_slot(&builder->by_key, hash_step(query_site_key(query, more.site), holder));
    if (*slot == 0) {
        *VECTOR_ADD(&builder->list) = (struct leaks_blocks){more.site, holder, .stack = more.stack};
        *slot = (uint32_t)builder->list.count;
    }
    struct leaks_blocks *sum = &builder->list.at[*slot - 1];
    sum->bytes = profile_sum(sum->bytes, more.bytes);
    sum->blocks = profile_sum(sum->blocks, more.blocks);
    sum->indirect_bytes = profile_sum(sum->indirect_bytes, more.indirect_bytes);
    if (more.bytes > sum->max_sample_bytes) {
        sum->max_sample_bytes = more.bytes;
        sum->stack = more.stack;
    }
}

static int largest_first(const void *a, const void *b)
{
    const struct leaks_blocks *first = a;
    const struct leaks_blocks *second = b;
    int order = COMPARE(second->bytes, first->bytes);
    return order != 0 ? order : COMPARE(first->stack, second->stack);
}

static leaks_blocks_list finish(struct leaks_builder *builder)
{
    VECTOR_SORT(&builder->list, largest_first);
    map_free(&builder->by_key);
    return builder->list;
}

static enum trend trend_of(const struct profile *profile, size_t sample)
{
    const char *name = leaks_label(profile, sample, "trend");
    enum trend trend = TREND_UNKNOWN;
    while (trend != 0 && strcmp(name, profile_trend_name(trend)) != 0)
        trend--;
    return trend;
}

/* `holders` comes largest first, so the first that is met for a site holds the most. */
static void name_holders(const struct query *query, leaks_growth_list growths,
                         leaks_blocks_list holders)
{
    if (growths.count == 0)
        return;
    AUTO(map_free) struct map by_site = {0};
    for (uint32_t i = 0; i < growths.count; i++)
        *map_slot(&by_site, query_site_key(query, growths.at[i].site)) = i + 1;
    VECTOR_FOR_EACH (blocks, &holders) {
        uint32_t found = map_find(&by_site, query_site_key(query, blocks->site));
        if (found != 0 && growths.at[found - 1].holder == 0)
            growths.at[found - 1].holder = blocks->holder;
        if (found != 0 && blocks->holder == profile_text(query->profile, "lost"))
            growths.at[found - 1].lost_bytes = blocks->bytes;
    }
}

static void read_labels(struct leaks *leaks, const struct query *query, int space, int objects)
{
    struct profile *profile = query->profile;
    struct leaks_builder lost = {0};
    struct leaks_builder held = {0};
    struct leaks_builder growing = {0};
    struct leaks_builder unjudged = {0};
    AUTO(amount_type_free) struct amount_type live = amount_type_make(profile, space);
    /* In a merge, the blocks of the processes that have ended are under types of their own. */
    int exit_space = profile_find_type(profile, "exit_space");
    AUTO(amount_type_free)
    struct amount_type ended = amount_type_make(profile, exit_space >= 0 ? exit_space : space);
    for (size_t i = 0; i < profile->samples.count; i++) {
        const int64_t *values = profile_values(profile, i);
        bool is_live = ended.objects < 0 || values[live.objects] != 0 || values[live.space] != 0;
        const struct amount_type *type = is_live ? &live : &ended;
        objects = type->objects;
        space = type->space;
        if (values[objects] == 0 && values[space] == 0)
            continue;
        enum trend trend = trend_of(profile, i);
        leaks->has_trends |= trend != 0;
        amount_add(&leaks->by_trend[trend], amount_of_sample(type, i));
        uint32_t stack = profile->samples.at[i].stack;
        struct leaks_blocks blocks = {query_site_of(query, stack), .stack = stack,
                                      .bytes = values[space], .blocks = values[objects]};
        if (trend == TREND_UNKNOWN)
            add_blocks(&unjudged, query, blocks, 0);
        if (label_text(profile, i, "reach") == 0)
            continue;
        leaks->is_scanned = true;
        if (strcmp(leaks_label(profile, i, "reach"), "indirect") == 0)
            blocks.indirect_bytes = blocks.bytes;
        bool is_lost = leaks_is_lost(profile, i);
        text_id holder =
            is_lost ? profile_text(profile, "lost") : label_text(profile, i, "held_by");
        add_blocks(is_lost ? &lost : &held, query, blocks, is_lost ? 0 : holder);
        if (trend == TREND_GROWING && holder != 0)
            add_blocks(&growing, query, blocks, holder);
    }
    leaks->lost = finish(&lost);
    leaks->held = finish(&held);
    leaks->unjudged = finish(&unjudged);
    AUTO_FREE leaks_blocks_list holders = finish(&growing);
    name_holders(query, leaks->growing, holders);
}

struct leaks leaks_find(const struct query *query)
{
    struct leaks leaks = {.is_scanned = facts_support(query->profile, CLAIM_LEAKS),
                          .growing = find_growths(query, false),
                          .stopped = find_growths(query, true)};
    int space = profile_find_type(query->profile, "inuse_space");
    int objects = profile_find_type(query->profile, "inuse_objects");
    if (space >= 0 && objects >= 0 && !query->is_diff)
        read_labels(&leaks, query, space, objects);
    return leaks;
}

void leaks_free(struct leaks *leaks)
{
    free(leaks->growing.at);
    free(leaks->stopped.at);
    free(leaks->lost.at);
    free(leaks->held.at);
    free(leaks->unjudged.at);
}

#include "command/analyze/leaks.h"

#include "common/base/hash.h"

#include <string.h>

static text_id label_text(const struct profile *profile, size_t sample, const char *key)
{
    const struct label *label =
        profile_find_label(profile, profile->samples.at[sample].labels, key);
    return label != NULL ? label->text : 0;
}

const char *suspects_label(const struct profile *profile, size_t sample, const char *key)
{
    return profile_string(profile, label_text(profile, sample, key));
}

bool suspects_is_lost(const struct profile *profile, size_t sample)
{
    const char *reach = suspects_label(profile, sample, "reach");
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
    const struct finding *first = &((const struct growth *)a)->finding;
    const struct finding *second = &((const struct growth *)b)->finding;
    int order = first->has_stopped ? COMPARE(second->gain, first->gain)
                                   : COMPARE(second->rate, first->rate);
    return order != 0 ? order : COMPARE(first->stack, second->stack);
}

static void sort_growths(growth_list *list)
{
    if (list->count > 1)
        qsort(list->at, list->count, sizeof *list->at, fastest_first);
}

static growth_list find_growths(struct report *report, bool stopped)
{
    growth_list list = {0};
    for (size_t i = 0; i < report->profile->findings.count; i++) {
        const struct finding *finding = &report->profile->findings.at[i];
        if (finding->has_stopped == stopped)
            *VECTOR_ADD(&list) =
                (struct growth){lists_site_of(report, finding->stack), *finding, 0, 0};
    }
    sort_growths(&list);
    struct map by_site = {0};
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        uint32_t *slot = map_slot(&by_site, lists_key_of(report, list.at[i].site));
        if (*slot != 0) {
            add_finding(&list.at[*slot - 1].finding, &list.at[i].finding);
        } else {
            list.at[count++] = list.at[i];
            *slot = (uint32_t)count;
        }
    }
    list.count = count;
    map_free(&by_site);
    sort_growths(&list);
    return list;
}

struct losses {
    loss_list list;
    struct map by_key;
    VECTOR(int64_t) largest;
};

static void add_loss(struct losses *losses, struct report *report, struct loss more)
{
    uint32_t *slot =
        map_slot(&losses->by_key, hash_step(lists_key_of(report, more.site), more.holder));
    if (*slot == 0) {
        *VECTOR_ADD(&losses->list) =
            (struct loss){.site = more.site, .stack = more.stack, .holder = more.holder};
        *VECTOR_ADD(&losses->largest) = 0;
        *slot = (uint32_t)losses->list.count;
    }
    struct loss *loss = &losses->list.at[*slot - 1];
    loss->bytes = profile_sum(loss->bytes, more.bytes);
    loss->blocks = profile_sum(loss->blocks, more.blocks);
    loss->indirect_bytes = profile_sum(loss->indirect_bytes, more.indirect_bytes);
    if (more.bytes > losses->largest.at[*slot - 1]) {
        losses->largest.at[*slot - 1] = more.bytes;
        loss->stack = more.stack;
    }
}

static int largest_first(const void *a, const void *b)
{
    const struct loss *first = a;
    const struct loss *second = b;
    int order = COMPARE(second->bytes, first->bytes);
    return order != 0 ? order : COMPARE(first->stack, second->stack);
}

static loss_list finish(struct losses *losses)
{
    if (losses->list.count > 1)
        qsort(losses->list.at, losses->list.count, sizeof(struct loss), largest_first);
    map_free(&losses->by_key);
    free(losses->largest.at);
    return losses->list;
}

static enum trend trend_of(const struct profile *profile, size_t sample)
{
    const char *name = suspects_label(profile, sample, "trend");
    enum trend trend = TREND_UNKNOWN;
    while (trend != 0 && strcmp(name, profile_trend_name(trend)) != 0)
        trend--;
    return trend;
}

/* `holders` is largest first. */
static void name_holders(struct report *report, growth_list *growths, loss_list holders)
{
    struct map by_site = {0};
    for (size_t i = holders.count; i-- > 0;)
        *map_slot(&by_site, lists_key_of(report, holders.at[i].site)) = holders.at[i].holder;
    struct map losses = {0};
    text_id lost = profile_text(report->profile, "lost");
    for (size_t i = 0; i < holders.count; i++)
        if (holders.at[i].holder == lost)
            *map_slot(&losses, lists_key_of(report, holders.at[i].site)) = (uint32_t)i + 1;
    for (size_t i = 0; i < growths->count; i++) {
        struct growth *growth = &growths->at[i];
        uint32_t loss = map_find(&losses, lists_key_of(report, growth->site));
        growth->holder = map_find(&by_site, lists_key_of(report, growth->site));
        growth->lost = loss != 0 && holders.at != NULL ? holders.at[loss - 1].bytes : 0;
    }
    map_free(&losses);
    map_free(&by_site);
    free(holders.at);
}

static void read_labels(struct suspects *suspects, struct report *report, int space, int objects)
{
    struct profile *profile = report->profile;
    struct losses lost = {0};
    struct losses held = {0};
    struct losses growing = {0};
    struct losses unjudged = {0};
    struct gauge gauge;
    gauge_init(&gauge, profile, space);
    for (size_t i = 0; i < profile->samples.count; i++) {
        const int64_t *values = profile_values(profile, i);
        if (values[objects] == 0 && values[space] == 0)
            continue;
        enum trend trend = trend_of(profile, i);
        suspects->has_trends |= trend != 0;
        amount_add(&suspects->by_trend[trend], gauge_read(&gauge, i));
        uint32_t stack = profile->samples.at[i].stack;
        if (trend == TREND_UNKNOWN)
            add_loss(&unjudged, report,
                     (struct loss){lists_site_of(report, stack), stack, values[space],
                                   values[objects], 0, 0});
        if (label_text(profile, i, "reach") == 0)
            continue;
        suspects->is_scanned = true;
        bool is_lost = suspects_is_lost(profile, i);
        bool is_indirect = strcmp(suspects_label(profile, i, "reach"), "indirect") == 0;
        struct loss loss = {lists_site_of(report, stack),
                            stack,
                            values[space],
                            values[objects],
                            is_indirect ? values[space] : 0,
                            is_lost ? 0 : label_text(profile, i, "held_by")};
        add_loss(is_lost ? &lost : &held, report, loss);
        loss.holder = is_lost ? profile_text(profile, "lost") : loss.holder;
        if (trend == TREND_GROWING && loss.holder != 0)
            add_loss(&growing, report, loss);
    }
    gauge_free(&gauge);
    suspects->lost = finish(&lost);
    suspects->held = finish(&held);
    suspects->unjudged = finish(&unjudged);
    name_holders(report, &suspects->growing, finish(&growing));
}

void suspects_find(struct suspects *suspects, struct report *report)
{
    const char *scan = profile_find_comment(report->profile, "scan");
    *suspects = (struct suspects){.is_scanned = scan != NULL && strcmp(scan, "done") == 0,
                                  .growing = find_growths(report, false),
                                  .stopped = find_growths(report, true)};
    int space = profile_find_type(report->profile, "inuse_space");
    int objects = profile_find_type(report->profile, "inuse_objects");
    if (space >= 0 && objects >= 0 && !report->is_diff)
        read_labels(suspects, report, space, objects);
}

void suspects_free(struct suspects *suspects)
{
    free(suspects->growing.at);
    free(suspects->stopped.at);
    free(suspects->lost.at);
    free(suspects->held.at);
    free(suspects->unjudged.at);
}

#include "command/analyze/lists.h"

#include "command/analyze/call_tree.h"
#include "common/base/hash.h"

struct site lists_site_at(const struct report *report, uint32_t line)
{
    struct line found = report->profile->lines.at[line];
    const struct function *function = profile_function_at(report->profile, found.function);
    return (struct site){function->name, function->file, report->ignores_lines ? 0 : found.number};
}

struct site lists_site_of(struct report *report, uint32_t stack)
{
    if (stack == 0)
        return (struct site){.function = profile_text(report->profile, REPORT_NO_STACK)};
    return lists_site_at(report, report->blame.lines[stack] - 1);
}

uint32_t *lists_lines_of(const struct profile *profile, uint32_t stack, size_t *count)
{
    VECTOR(uint32_t) lines = {0};
    for (; stack != 0; stack = profile->stacks.at[stack].caller) {
        const struct location *location =
            &profile->locations.at[profile->stacks.at[stack].location - 1];
        for (uint32_t i = 0; i < location->line_count; i++)
            *VECTOR_ADD(&lines) = location->first_line + i;
    }
    *count = lines.count;
    return lines.at;
}

/* Another build may have been made in another folder. */
uint64_t lists_key_of(const struct report *report, struct site site)
{
    return hash_step(hash_word(site.function),
                     report->ignores_lines ? 0 : map_pair(site.file, site.line));
}

struct builder {
    struct list list;
    struct map by_key;
};

static struct entry *entry_for(struct builder *builder, uint64_t key, struct site site,
                               uint32_t stack)
{
    uint32_t *slot = map_slot(&builder->by_key, key);
    if (*slot == 0) {
        *VECTOR_ADD(&builder->list.entries) = (struct entry){.site = site, .stack = stack};
        *slot = (uint32_t)builder->list.entries.count;
    }
    return &builder->list.entries.at[*slot - 1];
}

static int largest_first(const void *a, const void *b)
{
    const struct entry *first = a;
    const struct entry *second = b;
    int order =
        COMPARE(amount_magnitude(second->amount.value), amount_magnitude(first->amount.value));
    if (order == 0)
        order = COMPARE(amount_magnitude(second->cumulative.value),
                        amount_magnitude(first->cumulative.value));
    return order != 0 ? order : COMPARE(first->stack, second->stack);
}

static struct list finish(struct builder *builder)
{
    struct list list = builder->list;
    size_t count = 0;
    for (size_t i = 0; i < list.entries.count; i++)
        if (list.entries.at[i].amount.value != 0 || list.entries.at[i].cumulative.value != 0)
            list.entries.at[count++] = list.entries.at[i];
    list.entries.count = count;
    if (count > 1)
        qsort(list.entries.at, count, sizeof(struct entry), largest_first);
    map_free(&builder->by_key);
    return list;
}

/* Adds each sample to its site, under the key of its stack if there are keys. */
static void add_samples(struct builder *builder, struct report *report, const uint64_t *keys,
                        bool by_function)
{
    for (size_t i = 0; i < report->profile->samples.count; i++) {
        struct amount amount = gauge_read(&report->gauge, i);
        if (amount.value == 0)
            continue;
        uint32_t stack = report->profile->samples.at[i].stack;
        struct site site = lists_site_of(report, stack);
        if (by_function)
            site = (struct site){.function = site.function};
        uint64_t key = keys != NULL ? keys[stack] : lists_key_of(report, site);
        amount_add(&entry_for(builder, key, site, stack)->amount, amount);
    }
}

struct list lists_sites(struct report *report)
{
    struct builder builder = {0};
    add_samples(&builder, report, NULL, false);
    return finish(&builder);
}

struct list lists_stacks(struct report *report)
{
    const struct profile *profile = report->profile;
    uint64_t *keys = NEW(uint64_t, profile->stacks.count);
    for (size_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location =
            &profile->locations.at[profile->stacks.at[i].location - 1];
        keys[i] = keys[profile->stacks.at[i].caller];
        for (uint32_t j = location->line_count; j-- > 0;)
            keys[i] = hash_step(
                keys[i], lists_key_of(report, lists_site_at(report, location->first_line + j)));
    }
    struct builder builder = {0};
    add_samples(&builder, report, keys, false);
    free(keys);
    return finish(&builder);
}

struct list lists_functions(struct report *report)
{
    struct builder builder = {0};
    add_samples(&builder, report, NULL, true);
    struct flame flame;
    flame_build(&flame, report, false);
    const struct profile *profile = report->profile;
    /* A function counts once however often it recurs, and a wrapper only where it takes the blame.
     */
    uint32_t *on_path = NEW(uint32_t, profile->strings.items.count);
    bool *hidden = NEW(bool, profile->strings.items.count);
    for (uint32_t id = 1; id <= profile->functions.items.count; id++)
        hidden[profile_function_at(profile, id)->name] = report->blame.is_wrapper[id];
    for (size_t i = 0; i < builder.list.entries.count; i++)
        hidden[builder.list.entries.at[i].site.function] = false;
    const struct call *calls = flame.calls.list.at;
    for (uint32_t last = 0, node; (node = flame_next(&flame, last, 0)) != 0; last = node) {
        for (; last != calls[node].parent; last = calls[last].parent)
            on_path[calls[last].name]--;
        struct site site = {.function = calls[node].name};
        if (on_path[site.function]++ == 0 && !hidden[site.function])
            amount_add(&entry_for(&builder, lists_key_of(report, site), site, node)->cumulative,
                       flame.nodes[node].total);
    }
    free(hidden);
    free(on_path);
    flame_free(&flame);
    return finish(&builder);
}

struct list lists_functions_without(struct report *report, const char *key)
{
    const struct profile *profile = report->profile;
    struct builder builder = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        struct sample sample = profile->samples.at[i];
        struct site site = {.function = lists_site_of(report, sample.stack).function};
        if (profile_find_label(profile, sample.labels, key) == NULL)
            amount_add(&entry_for(&builder, site.function, site, sample.stack)->amount,
                       gauge_read(&report->gauge, i));
    }
    return finish(&builder);
}

struct list lists_groups(struct report *report)
{
    struct profile *profile = report->profile;
    text_id *names = NEW(text_id, profile->label_sets.items.count);
    for (uint32_t i = 0; i < profile->label_sets.items.count; i++) {
        char *value = amount_label(profile, profile_find_label(profile, i, report->by));
        names[i] = profile_text(profile, value);
        free(value);
    }
    struct builder builder = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        text_id name = names[profile->samples.at[i].labels];
        amount_add(&entry_for(&builder, name, (struct site){.function = name}, name)->amount,
                   gauge_read(&report->gauge, i));
    }
    free(names);
    return finish(&builder);
}

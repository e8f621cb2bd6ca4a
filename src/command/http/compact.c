#include "command/http/compact.h"

#include "command/profile/facts.h"
#include "command/profile/filter.h"
#include "command/symbol/location.h"
#include "common/base/hash.h"

#include <string.h>

static const char *const TYPES[GO_TYPES][2] = {
    {"alloc_objects", "count"},
    {"alloc_space", "bytes"},
    {"inuse_objects", "count"},
    {"inuse_space", "bytes"},
};

struct compactor {
    struct profile *into;
    bool drops_verdicts;

    /* These find what `into` has already. */
    struct interner mappings;
    struct interner locations;
    struct map stacks;
    struct map samples;

    /* The source at hand. The arrays map each of its ids to that of the copy, or to 0 until then.
     */
    const struct profile *from;
    const char *process;
    uint32_t *mapping_ids;
    uint32_t *location_ids;
    uint32_t *stack_ids;
    uint32_t *label_ids; /* one more than the index */
    VECTOR(uint32_t) path;
};

static text_id copy_text(struct compactor *copy, text_id text)
{
    return profile_text(copy->into, profile_string(copy->from, text));
}

static uint32_t copy_mapping(struct compactor *copy, struct mapping mapping)
{
    struct profile *into = copy->into;
    mapping.path = copy_text(copy, mapping.path);
    mapping.build_id = copy_text(copy, mapping.build_id);
    const uint64_t key[] = {mapping.start, map_pair(mapping.path, mapping.build_id)};
    uint32_t index = interner_add(&copy->mappings, key, sizeof key);
    if (index == into->mappings.count)
        *VECTOR_ADD(&into->mappings) = mapping;
    return index + 1;
}

static struct line copy_line(struct compactor *copy, uint32_t index)
{
    struct line line = copy->from->lines.at[index];
    const struct function *old = profile_function_at(copy->from, line.function);
    line.function = profile_function(
        copy->into, (struct function){copy_text(copy, old->name), copy_text(copy, old->system_name),
                                      copy_text(copy, old->file), old->start_line});
    return line;
}

static bool is_guessed(const struct profile *profile, const struct location *location)
{
    struct line last = profile->lines.at[location->first_line + location->line_count - 1];
    text_id name = profile_function_at(profile, last.function)->name;
    return strcmp(profile_string(profile, name), LOCATION_GUESSED) == 0;
}

/* Locations with an address are matched by it and not by their names, because the symbols may be
 * gone when the second profile is loaded. */
static uint32_t copy_location(struct compactor *copy, uint32_t id)
{
    if (copy->location_ids[id] != 0)
        return copy->location_ids[id];
    struct profile *into = copy->into;
    const struct location *old = &copy->from->locations.at[id - 1];
    uint64_t key[] = {copy->mapping_ids[old->mapping], old->address, is_guessed(copy->from, old)};
    for (uint32_t i = 0; (old->mapping == 0 || old->address == 0) && i < old->line_count; i++) {
        struct line line = copy_line(copy, old->first_line + i);
        key[2] = hash_step(key[2], map_pair(line.function, line.number));
    }
    uint32_t index = interner_add(&copy->locations, key, sizeof key);
    if (index == into->locations.count) {
        profile_add_location(into, copy->mapping_ids[old->mapping], old->address);
        for (uint32_t i = 0; i < old->line_count; i++)
            profile_add_line(into, copy_line(copy, old->first_line + i));
    }
    return copy->location_ids[id] = index + 1;
}

static uint32_t copy_stack(struct compactor *copy, uint32_t leaf)
{
    struct profile *into = copy->into;
    const struct stack *old = copy->from->stacks.at;
    for (uint32_t at = leaf; at != 0 && copy->stack_ids[at] == 0; at = old[at].caller)
        *VECTOR_ADD(&copy->path) = at;
    while (copy->path.count > 0) {
        uint32_t at = copy->path.at[--copy->path.count];
        struct stack stack = {copy->stack_ids[old[at].caller],
                              copy_location(copy, old[at].location)};
        uint32_t *slot = map_slot(&copy->stacks, map_pair(stack.caller, stack.location));
        if (*slot == 0) {
            *slot = (uint32_t)into->stacks.count;
            *VECTOR_ADD(&into->stacks) = stack;
        }
        copy->stack_ids[at] = *slot;
    }
    return copy->stack_ids[leaf];
}

static bool is_kept(const struct compactor *copy, const struct label *label)
{
    const char *key = profile_string(copy->from, label->key);
    if (copy->drops_verdicts && filter_is_verdict(key))
        return false;
    return label->text != 0 || strcmp(key, "bytes") == 0;
}

static uint32_t copy_labels(struct compactor *copy, uint32_t index)
{
    if (copy->label_ids[index] != 0)
        return copy->label_ids[index] - 1;
    struct profile *into = copy->into;
    size_t old_count;
    const struct label *old = profile_label_set(copy->from, index, &old_count);
    AUTO_FREE struct label *labels = NEW(struct label, old_count + 1);
    size_t count = 0;
    for (size_t i = 0; i < old_count; i++)
        if (is_kept(copy, &old[i]))
            labels[count++] =
                (struct label){copy_text(copy, old[i].key), copy_text(copy, old[i].text),
                               old[i].number, copy_text(copy, (text_id)old[i].unit)};
    if (copy->process != NULL)
        labels[count++] = (struct label){.key = profile_text(into, "process"),
                                         .text = profile_text(into, copy->process)};
    copy->label_ids[index] = profile_labels(into, labels, count) + 1;
    return copy->label_ids[index] - 1;
}

static void copy_sample(struct compactor *copy, size_t index, const int *columns,
                        size_t first_column)
{
    const int64_t *old = profile_values(copy->from, index);
    bool any = false;
    for (size_t type = 0; type < GO_TYPES; type++)
        any |= old[columns[type]] != 0;
    if (!any)
        return;
    struct profile *into = copy->into;
    uint32_t stack = copy_stack(copy, copy->from->samples.at[index].stack);
    uint32_t labels = copy_labels(copy, copy->from->samples.at[index].labels);
    uint32_t *slot = map_slot(&copy->samples, map_pair(stack, labels));
    if (*slot == 0) {
        profile_add_sample(into, stack, labels);
        *slot = (uint32_t)into->samples.count;
    }
    int64_t *values = profile_values(into, *slot - 1) + first_column;
    for (size_t type = 0; type < GO_TYPES; type++)
        values[type] = profile_sum(values[type], old[columns[type]]);
}

static char *copy_source(struct compactor *copy, struct compact_source source, size_t first_column)
{
    const struct profile *from = copy->from = source.profile;
    int columns[GO_TYPES];
    for (size_t type = 0; type < GO_TYPES; type++)
        if ((columns[type] = profile_find_type(from, TYPES[type][0])) < 0)
            return memory_format("the source is not a heap profile: it has no sample type %s",
                                 TYPES[type][0]);
    copy->process = source.process;
    copy->mapping_ids = NEW(uint32_t, from->mappings.count + 1);
    copy->location_ids = NEW(uint32_t, from->locations.count + 1);
    copy->stack_ids = NEW(uint32_t, from->stacks.count);
    copy->label_ids = NEW(uint32_t, from->label_sets.items.count);
    copy->into->time = from->time;
    copy->into->period = from->period;
    copy->into->period_type = (struct value_type){copy_text(copy, from->period_type.name),
                                                  copy_text(copy, from->period_type.unit)};
    for (size_t i = 0; i < from->mappings.count; i++)
        copy->mapping_ids[i + 1] = copy_mapping(copy, from->mappings.at[i]);
    for (size_t i = 0; i < from->samples.count; i++)
        copy_sample(copy, i, columns, first_column);
    free(copy->mapping_ids);
    free(copy->location_ids);
    free(copy->stack_ids);
    free(copy->label_ids);
    return NULL;
}

char *compact_side_by_side(struct profile *into, const struct compact_source *sources, size_t count)
{
    for (size_t i = 0; i < count * GO_TYPES; i++)
        profile_add_type(into, TYPES[i % GO_TYPES][0], TYPES[i % GO_TYPES][1]);
    struct compactor copy = {.into = into, .drops_verdicts = count > 1};
    char *error = NULL;
    for (size_t i = 0; error == NULL && i < count; i++)
        error = copy_source(&copy, sources[i], i * GO_TYPES);
    interner_free(&copy.mappings);
    interner_free(&copy.locations);
    map_free(&copy.stacks);
    map_free(&copy.samples);
    free(copy.path.at);
    return error;
}

/* The duration stays 0, as in Go, because a profile with a duration is taken for a difference. */
char *compact_profile(struct profile *into, const struct profile *from)
{
    FOR_EACH_FACT (fact, from)
        if (fact->kind != FACT_TRIGGER)
            facts_parse(into, fact->comment);
    return compact_side_by_side(into, &(struct compact_source){.profile = from}, 1);
}

/* A stack under one thread name gets a sample for what it has allocated, and one for each size
 * class of its live blocks. */
#include "dumper/snapshot.h"

#include "base/os.h"
#include "base/sampling.h"

#include <string.h>

/* The live blocks of one site and size class. */
struct tally {
    uint64_t objects;
    uint64_t space;
    uint32_t next; /* of the same site */
    uint32_t size_class;
};

struct snapshot {
    struct reader *reader;
    struct code *code;
    struct profile *profile;
    uint64_t period;         /* of the samples; 0 if every block is recorded */
    uint32_t *first_tallies; /* by site */
    VECTOR(struct tally) tallies;
    uint32_t *locations;              /* by frame */
    uint32_t *latest_samples;         /* by stack: one more than the index */
    VECTOR(uint32_t) earlier_samples; /* by sample: the same, for the one before it at that stack */
    struct map label_sets;
};

static void tally_block(void *argument, const struct live_block *block)
{
    struct snapshot *snapshot = argument;
    uint32_t site_count = snapshot->reader->counts[LEDGER_SITES];
    if (UNLIKELY(snapshot->first_tallies == NULL))
        snapshot->first_tallies = NEW(uint32_t, MAX(site_count, SITE_UNKNOWN + 1U));
    uint32_t site = block->site;
    if (UNLIKELY(site >= site_count)) {
        snapshot->reader->damaged = true;
        site = SITE_UNKNOWN;
    }
    uint32_t size_class = size_class_of(block->size);
    uint32_t index = snapshot->first_tallies[site];
    while (index != 0 && snapshot->tallies.at[index].size_class != size_class)
        index = snapshot->tallies.at[index].next;
    if (index == 0) {
        index = (uint32_t)snapshot->tallies.count;
        *VECTOR_ADD(&snapshot->tallies) =
            (struct tally){.next = snapshot->first_tallies[site], .size_class = size_class};
        snapshot->first_tallies[site] = index;
    }
    uint64_t weight = snapshot->period != 0 ? sampling_weight(block->size, snapshot->period) : 1;
    snapshot->tallies.at[index].objects += weight;
    snapshot->tallies.at[index].space +=
        snapshot->period != 0 ? sampling_space(block->size, weight) : block->size;
}

static uint32_t location_of(struct snapshot *snapshot, uint32_t frame)
{
    if (frame == 0 || frame >= snapshot->reader->counts[LEDGER_FRAMES])
        frame = ROOT_UNKNOWN;
    if (snapshot->locations[frame] == 0)
        snapshot->locations[frame] = code_add_location(snapshot->code, snapshot->profile, frame);
    return snapshot->locations[frame];
}

/* Each context becomes the stack with the same index. */
static void add_stacks(struct snapshot *snapshot)
{
    uint32_t count = MAX(snapshot->reader->counts[LEDGER_CONTEXTS], (uint32_t)ROOTS_END);
    snapshot->locations =
        NEW(uint32_t, MAX(snapshot->reader->counts[LEDGER_FRAMES], (uint32_t)ROOTS_END));
    struct stack *stacks = VECTOR_EXTEND(&snapshot->profile->stacks, count - 1) - 1;
    for (uint32_t index = 1; index < ROOTS_END; index++)
        stacks[index] =
            (struct stack){0, location_of(snapshot, MAX(index, (uint32_t)ROOT_TRUNCATED))};
    for (uint32_t index = ROOTS_END; index < count; index++) {
        const struct ledger_node *node =
            ledger_record(&snapshot->reader->view, LEDGER_CONTEXTS, index);
        uint32_t frame = ACQUIRE(&node->key);
        uint32_t parent = UNTRUSTED(node->parent);
        stacks[index] = (struct stack){parent > ROOT_COMPLETE && parent < index ? parent : 0,
                                       location_of(snapshot, frame)};
    }
}

static uint32_t labels_of(struct snapshot *snapshot, uint32_t thread, uint32_t size_class)
{
    uint32_t *slot = map_slot(&snapshot->label_sets, map_pair(thread, size_class));
    if (*slot != 0)
        return *slot - 1;
    struct profile *profile = snapshot->profile;
    struct label labels[2];
    size_t count = 0;
    char name[LEDGER_LONGEST_TEXT + 1];
    if (*reader_text(snapshot->reader, thread, name) != '\0')
        labels[count++] =
            (struct label){profile_text(profile, "thread"), profile_text(profile, name), 0, 0};
    if (size_class != 0) {
        text_id bytes = profile_text(profile, "bytes");
        labels[count++] = (struct label){bytes, 0, (int64_t)size_class_floor(size_class), bytes};
    }
    *slot = profile_labels(profile, labels, count) + 1;
    return *slot - 1;
}

/* Threads of one name have a site each, and share their samples. */
static int64_t *values_of(struct snapshot *snapshot, uint32_t stack, uint32_t labels)
{
    struct profile *profile = snapshot->profile;
    uint32_t *latest = &snapshot->latest_samples[stack];
    for (uint32_t at = *latest; at != 0; at = snapshot->earlier_samples.at[at - 1])
        if (profile->samples.at[at - 1].labels == labels)
            return profile_values(profile, at - 1);
    *VECTOR_ADD(&snapshot->earlier_samples) = *latest;
    *latest = (uint32_t)snapshot->earlier_samples.count;
    return profile_add_sample(profile, stack, labels);
}

static void add_to(int64_t *value, uint64_t amount)
{
    *value = (int64_t)((uint64_t)*value + amount);
}

static void add_site(struct snapshot *snapshot, uint32_t index)
{
    const struct ledger_site *site = ledger_record(&snapshot->reader->view, LEDGER_SITES, index);
    uint32_t stack = ACQUIRE(&site->context);
    uint32_t thread = UNTRUSTED(site->thread);
    if (stack <= ROOT_COMPLETE || stack >= snapshot->profile->stacks.count)
        stack = ROOT_UNKNOWN;
    uint64_t objects = LOAD(&site->objects);
    if (objects != 0) {
        int64_t *values =
            values_of(snapshot, stack, labels_of(snapshot, thread, UNTRUSTED(site->size_class)));
        add_to(&values[ALLOC_OBJECTS], objects);
        add_to(&values[ALLOC_SPACE], LOAD(&site->space));
    }
    uint32_t at = snapshot->first_tallies != NULL ? snapshot->first_tallies[index] : 0;
    for (; at != 0; at = snapshot->tallies.at[at].next) {
        const struct tally *tally = &snapshot->tallies.at[at];
        int64_t *values =
            values_of(snapshot, stack, labels_of(snapshot, thread, tally->size_class));
        add_to(&values[INUSE_OBJECTS], tally->objects);
        add_to(&values[INUSE_SPACE], tally->space);
    }
}

/* Weights become whole objects by rounding at random, which keeps their sums unbiased. */
static void round_objects(struct profile *profile, uint64_t seed)
{
    for (size_t i = 0; i < profile->samples.count; i++) {
        int64_t *values = profile_values(profile, i);
        struct sample sample = profile->samples.at[i];
        uint64_t dither = hash_word(seed + map_pair(sample.stack, sample.labels)) % WEIGHT_ONE;
        values[ALLOC_OBJECTS] =
            (int64_t)(((uint64_t)values[ALLOC_OBJECTS] + dither) >> WEIGHT_BITS);
        values[INUSE_OBJECTS] =
            (int64_t)(((uint64_t)values[INUSE_OBJECTS] + dither) >> WEIGHT_BITS);
    }
}

static void describe(struct profile *profile, const struct ledger_header *header)
{
    profile_add_type(profile, "alloc_objects", "count");
    profile_add_type(profile, "alloc_space", "bytes");
    profile_add_type(profile, "inuse_objects", "count");
    profile_add_type(profile, "inuse_space", "bytes");
    profile->default_type = profile->types.at[INUSE_SPACE].name;
    profile->period_type =
        (struct value_type){profile_text(profile, "space"), profile_text(profile, "bytes")};
    uint64_t now = os_now(CLOCK_REALTIME);
    uint64_t started = UNTRUSTED(header->started);
    profile->time = (int64_t)now;
    profile->duration = (int64_t)(now - MIN(now, started));
}

int snapshot_take(struct reader *reader, struct code *code, struct profile *profile)
{
    struct snapshot snapshot = {.reader = reader, .code = code, .profile = profile};
    *VECTOR_ADD(&snapshot.tallies) = (struct tally){0};
    describe(profile, reader->view.header);
    snapshot.period = MIN(UNTRUSTED(reader->view.header->sample), GIB);
    profile->period = (int64_t)MAX(snapshot.period, (uint64_t)1);
    int error = reader_snapshot(reader, tally_block, &snapshot);
    if (error == 0) {
        code_open_modules(code);
        code_add_mappings(code, profile);
        add_stacks(&snapshot);
        size_t most = reader->counts[LEDGER_SITES] + snapshot.tallies.count;
        VECTOR_RESERVE(&profile->samples, most);
        VECTOR_RESERVE(&profile->values, most * profile->types.count);
        VECTOR_RESERVE(&snapshot.earlier_samples, most);
        snapshot.latest_samples = NEW(uint32_t, profile->stacks.count);
        for (uint32_t index = 1; index < reader->counts[LEDGER_SITES]; index++)
            add_site(&snapshot, index);
        if (snapshot.period != 0)
            round_objects(profile, reader->view.header->started);
    }
    free(snapshot.first_tallies);
    free(snapshot.tallies.at);
    free(snapshot.locations);
    free(snapshot.latest_samples);
    free(snapshot.earlier_samples.at);
    map_free(&snapshot.label_sets);
    return error;
}

/* Samples are encoded by hand, because neighbouring ones share most of their stack, whose bytes can
 * be kept from one to the next. On 15,000 samples from CPython, callgrind counts 7 million
 * instructions for this, and 51 million for packing the same bytes with protobuf-c. */
#include "command/profile/pprof_samples.h"

#include "command/util/threads.h"
#include "profile.pb-c.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

enum {
    SAMPLE_TAG = 2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    LOCATIONS_TAG = 1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    VALUES_TAG = 2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    MAX_VARINT_SIZE = 10,
    MAX_ENCODERS = 4,
    SAMPLES_WORTH_A_THREAD = 10000,
};

/* What the encoders of one profile share. */
struct encoding_plan {
    const struct profile *profile;
    uint32_t *depths; /* by stack */
    uint32_t max_depth;
    struct interned *label_sets; /* each as the bytes of a sample's label fields */
};

struct encoded_frame {
    uint32_t stack;
    uint32_t size; /* of the encoded locations from the root to here */
};

struct encoder {
    const struct encoding_plan *plan;
    struct gzip_member *member;
    size_t first;
    size_t end;
    pthread_t thread;
    bool threaded;
    struct encoded_frame *frames; /* of the last stack, by depth */
    uint32_t depth;
    uint8_t *root; /* locations go leaf first, so they are written backwards from here */
};

static size_t size_of_varint(uint64_t number)
{
    return (size_t)(70 - __builtin_clzll(number | 1)) / 7;
}

static uint8_t *put_varint(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

static size_t size_of_field(size_t size)
{
    return 1 + size_of_varint(size) + size;
}

static uint8_t *put_field(uint8_t *at, uint8_t tag, const void *bytes, size_t size)
{
    *at = tag;
    return mempcpy(put_varint(at + 1, size), bytes, size);
}

/* Encodes the frames in which `stack` differs from the last one. Returns the size of all its
 * locations, which end at `root`. */
static size_t move_to(struct encoder *encoder, uint32_t stack)
{
    const struct stack *stacks = encoder->plan->profile->stacks.at;
    struct encoded_frame *frames = encoder->frames;
    uint32_t leaf = encoder->plan->depths[stack];
    uint32_t depth = leaf;
    for (; depth > encoder->depth || frames[depth].stack != stack; stack = stacks[stack].caller)
        frames[depth--].stack = stack;
    while (depth++ < leaf) {
        uint32_t location = stacks[frames[depth].stack].location;
        frames[depth].size = frames[depth - 1].size + (uint32_t)size_of_varint(location);
        put_varint(encoder->root - frames[depth].size, location);
    }
    encoder->depth = leaf;
    return frames[leaf].size;
}

static void *encode(void *argument)
{
    struct encoder *encoder = argument;
    const struct profile *profile = encoder->plan->profile;
    size_t room = (size_t)encoder->plan->max_depth * MAX_VARINT_SIZE;
    encoder->frames = NEW(struct encoded_frame, encoder->plan->max_depth + 1);
    encoder->root = NEW(uint8_t, room) + room;
    AUTO_FREE uint8_t *values = NEW(uint8_t, profile->types.count * MAX_VARINT_SIZE);
    for (size_t i = encoder->first; i < encoder->end; i++) {
        size_t stack_size = move_to(encoder, profile->samples.at[i].stack);
        const struct interned *labels = &encoder->plan->label_sets[profile->samples.at[i].labels];
        uint8_t *end = values;
        for (size_t type = 0; type < profile->types.count; type++)
            end = put_varint(end, (uint64_t)profile_values(profile, i)[type]);
        size_t values_size = (size_t)(end - values);
        size_t size = size_of_field(stack_size) + size_of_field(values_size) + labels->size;

        uint8_t *at = gzip_extend(encoder->member, size_of_field(size));
        *at = SAMPLE_TAG;
        at = put_field(put_varint(at + 1, size), LOCATIONS_TAG, encoder->root - stack_size,
                       stack_size);
        memcpy(put_field(at, VALUES_TAG, values, values_size), labels->bytes, labels->size);
    }
    free(encoder->root - room);
    free(encoder->frames);
    return NULL;
}

static struct interned encode_labels(const struct interned *set)
{
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.n_label = set->size / sizeof(struct label);
    AUTO_FREE Pprof__Label *records = NEW(Pprof__Label, sample.n_label);
    AUTO_FREE Pprof__Label **pointers = sample.label = NEW(Pprof__Label *, sample.n_label);
    for (size_t i = 0; i < sample.n_label; i++) {
        const struct label *label = (const struct label *)set->bytes + i;
        pprof__label__init(pointers[i] = &records[i]);
        records[i].key = label->key;
        records[i].str = label->text;
        records[i].num = label->number;
        records[i].num_unit = (int64_t)label->unit;
    }
    uint8_t *bytes = NEW(uint8_t, pprof__sample__get_packed_size(&sample));
    return (struct interned){bytes, pprof__sample__pack(&sample, bytes)};
}

static struct encoding_plan make_plan(const struct profile *profile)
{
    struct encoding_plan plan = {
        .profile = profile,
        .depths = NEW(uint32_t, profile->stacks.count),
        .label_sets = NEW(struct interned, profile->label_sets.items.count),
    };
    for (size_t i = 1; i < profile->stacks.count; i++) {
        plan.depths[i] = plan.depths[profile->stacks.at[i].caller] + 1;
        plan.max_depth = MAX(plan.max_depth, plan.depths[i]);
    }
    for (size_t i = 0; i < profile->label_sets.items.count; i++)
        plan.label_sets[i] = encode_labels(&profile->label_sets.items.at[i]);
    return plan;
}

/* Takes a spare thread for each encoder but the first. */
static size_t count_encoders(size_t samples)
{
    cpu_set_t cpus;
    size_t max = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    size_t wanted = MIN(MIN(max, (size_t)MAX_ENCODERS), samples / SAMPLES_WORTH_A_THREAD);
    return wanted > 1 ? 1 + threads_take_spares((unsigned)wanted - 1, 0) : 1;
}

struct gzip_member *pprof_samples_encode(const struct profile *profile, struct gzip_member *member,
                                         byte_list *file)
{
    struct encoding_plan plan = make_plan(profile);
    size_t samples = profile->samples.count;
    size_t count = count_encoders(samples);
    struct encoder encoders[MAX_ENCODERS];
    for (size_t i = 0; i < count; i++) {
        encoders[i] = (struct encoder){
            .plan = &plan,
            .member = i > 0 ? gzip_begin() : member,
            .first = samples * i / count,
            .end = samples * (i + 1) / count,
        };
        encoders[i].threaded =
            i > 0 && pthread_create(&encoders[i].thread, NULL, encode, &encoders[i]) == 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (encoders[i].threaded)
            pthread_join(encoders[i].thread, NULL);
        else
            encode(&encoders[i]);
        if (i > 0)
            gzip_end(member, file);
        member = encoders[i].member;
    }
    threads_return_spares((unsigned)count - 1);
    for (size_t i = 0; i < profile->label_sets.items.count; i++)
        free(plan.label_sets[i].bytes);
    free(plan.label_sets);
    free(plan.depths);
    return member;
}

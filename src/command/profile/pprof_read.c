/* Records may come in any order, so the file is passed over once for each kind, in the order in
 * which they name each other. protobuf-c unpacks one record at a time, which bounds its memory. */
#include "command/profile/pprof_read.h"

#include "command/profile/facts.h"
#include "command/profile/gunzip.h"
#include "command/profile/pprof_timeline.h"
#include "command/util/terminal.h"
#include "common/base/os.h"
#include "common/base/text.h"
#include "profile.pb-c.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define FOREIGN "it is not a pprof profile, or it is corrupt"
#define TOO_DEEP "a stack is deeper than the limit of 65,536 frames"

enum {
    MOST_FRAMES = 65536,
    MOST_RECORDS = 20000000,
    LARGEST_RECORD = 1 << 20,
    LARGEST_TEXT = 1 << 26
};
enum {
    SAMPLE_TYPE = 1,
    SAMPLE,
    MAPPING,
    LOCATION,
    FUNCTION,
    STRING,
    DOC_URL = 15,
    HISTORY = 1000,
    FINDING,
    TIMELINE
};
enum { MOST_TREE_FRAMES = 50000000, MOST_RECORD_MEMORY = 1 << 27 };
enum pass { STRINGS, HEADS, LOCATIONS, STACKS, PASSES };

struct reading {
    struct profile *profile;
    const char *fault;
    size_t frames; /* of the tree of stacks, with inlined ones */
    size_t spent;  /* by protobuf-c on this record */
    VECTOR(text_id) texts;
    struct map mappings, functions, locations; /* from the file's ids to ours */
    struct map stacks;                         /* by caller and location */
    VECTOR(uint32_t) path;                     /* the last stack and its callers, root first */
    VECTOR(struct label) labels;
};

static uint32_t fail(struct reading *reading, const char *fault)
{
    reading->fault = reading->fault != NULL ? reading->fault : fault;
    return 0;
}

static text_id text_at(struct reading *reading, int64_t index)
{
    return (uint64_t)index < reading->texts.count
               ? reading->texts.at[index]
               : fail(reading, "it is corrupt: a string is missing");
}

static struct value_type read_type(struct reading *reading, const Pprof__ValueType *type)
{
    return (struct value_type){text_at(reading, type->type), text_at(reading, type->unit)};
}

static void define(struct reading *reading, struct map *ids, uint64_t theirs, size_t ours)
{
    uint32_t *slot = map_slot(ids, theirs);
    if (theirs == 0 || *slot != 0)
        fail(reading, "it is corrupt: an id is 0, or is used twice");
    *slot = (uint32_t)ours;
}

static void read_mapping(struct reading *reading, const Pprof__Mapping *record)
{
    struct mapping mapping = {
        record->memory_start,
        record->memory_limit,
        record->file_offset,
        text_at(reading, record->filename),
        text_at(reading, record->build_id),
        record->has_line_numbers,
    };
    *VECTOR_ADD(&reading->profile->mappings) = mapping;
    define(reading, &reading->mappings, record->id, reading->profile->mappings.count);
}

static void read_function(struct reading *reading, const Pprof__Function *record)
{
    struct function function = {
        text_at(reading, record->name),
        text_at(reading, record->system_name),
        text_at(reading, record->filename),
        (uint32_t)record->start_line,
    };
    function.name = function.name != 0 ? function.name : function.system_name;
    define(reading, &reading->functions, record->id, profile_function(reading->profile, function));
}

static uint32_t name_by_offset(struct profile *profile, uint32_t mapping_id, uint64_t address)
{
    struct mapping mapping =
        mapping_id != 0 ? profile->mappings.at[mapping_id - 1] : (struct mapping){0};
    char *name =
        memory_format("%s%s0x%" PRIx64, text_base_name(profile_string(profile, mapping.path)),
                      mapping.path != 0 ? "+" : "", address - mapping.start + mapping.file_offset);
    uint32_t function =
        profile_function(profile, (struct function){.name = profile_text(profile, name)});
    free(name);
    return function;
}

static void read_location(struct reading *reading, const Pprof__Location *record)
{
    struct profile *profile = reading->profile;
    uint32_t mapping = map_find(&reading->mappings, record->mapping_id);
    define(reading, &reading->locations, record->id,
           profile_add_location(profile, mapping, record->address));
    for (size_t i = 0; i < MAX(record->n_line, (size_t)1); i++) {
        struct line line = {0};
        if (i < record->n_line)
            line = (struct line){map_find(&reading->functions, record->line[i]->function_id),
                                 (uint32_t)record->line[i]->line};
        if (i < record->n_line && line.function == 0)
            fail(reading, "it is corrupt: a function is missing");
        if (line.function == 0 || profile_function_at(profile, line.function)->name == 0)
            line.function = name_by_offset(profile, mapping, record->address);
        profile_add_line(profile, line);
    }
}

/* 0 after a fault. `*frames` is the caller's depth, and then its own. */
static uint32_t location_for(struct reading *reading, uint64_t id, size_t *frames)
{
    uint32_t location = map_find(&reading->locations, id);
    if (location == 0)
        return fail(reading, "it is corrupt: a location is missing");
    *frames += reading->profile->locations.at[location - 1].line_count;
    return *frames > MOST_FRAMES ? fail(reading, TOO_DEEP) : location;
}

static uint32_t stack_for(struct reading *reading, uint32_t caller, uint32_t location)
{
    struct profile *profile = reading->profile;
    uint32_t *slot = map_slot(&reading->stacks, map_pair(caller, location));
    if (*slot == 0) {
        *slot = (uint32_t)profile->stacks.count;
        *VECTOR_ADD(&profile->stacks) = (struct stack){caller, location};
        if ((reading->frames += profile->locations.at[location - 1].line_count) > MOST_TREE_FRAMES)
            fail(reading, "its stacks have more than the limit of 50 million distinct frames");
    }
    return *slot;
}

static uint32_t read_stack(struct reading *reading, const Pprof__Sample *record)
{
    struct profile *profile = reading->profile;
    uint32_t stack = 0;
    size_t frames = 0;
    for (size_t depth = 0; depth < record->n_location_id; depth++) {
        uint32_t location =
            location_for(reading, record->location_id[record->n_location_id - 1 - depth], &frames);
        if (reading->fault != NULL)
            return 0;
        if (depth >= reading->path.count ||
            profile->stacks.at[reading->path.at[depth]].location != location) {
            reading->path.count = depth;
            *VECTOR_ADD(&reading->path) = stack_for(reading, stack, location);
        }
        stack = reading->path.at[depth];
    }
    return stack;
}

static void read_sample(struct reading *reading, const Pprof__Sample *record)
{
    struct profile *profile = reading->profile;
    uint32_t stack = read_stack(reading, record);
    if (record->n_value != profile->types.count || record->n_value == 0) {
        fail(reading, "it is corrupt: a sample has the wrong number of values");
        return;
    }
    reading->labels.count = 0;
    for (size_t i = 0; i < record->n_label; i++) {
        const Pprof__Label *label = record->label[i];
        *VECTOR_ADD(&reading->labels) =
            (struct label){text_at(reading, label->key), text_at(reading, label->str), label->num,
                           text_at(reading, label->num_unit)};
    }
    uint32_t labels =
        record->n_label > 0 ? profile_labels(profile, reading->labels.at, record->n_label) : 0;
    memcpy(profile_add_sample(profile, stack, labels), record->value,
           record->n_value * sizeof *record->value);
}

static void read_history(struct reading *reading, const Pprof__History *history)
{
    uint32_t *stacks = NEW(uint32_t, history->n_stack);
    for (size_t i = 0; i < history->n_stack; i++)
        stacks[i] = read_stack(reading, history->stack[i]);
    for (size_t i = 0; i < history->n_moment; i++) {
        const Pprof__Moment *moment = history->moment[i];
        profile_add_moment(reading->profile, moment->time_nanos, moment->total, moment->process);
        for (size_t j = 0; j < moment->n_stack; j++) {
            if (j >= moment->n_bytes || moment->stack[j] >= history->n_stack)
                fail(reading, "it is corrupt: its history names a stack that is missing");
            else
                profile_add_share(reading->profile,
                                  (struct share){stacks[moment->stack[j]], moment->bytes[j]});
        }
    }
    free(stacks);
}

static void read_finding(struct reading *reading, const Pprof__Finding *record)
{
    if (record->stack == NULL || record->n_levels != FINDING_LEVELS ||
        !(record->rate >= 0 && record->rate < 1e18) ||
        !(record->variance >= 0 && record->variance < 1e60)) {
        fail(reading, "it is corrupt: a finding is not valid");
        return;
    }
    struct finding finding = {read_stack(reading, record->stack),
                              record->has_stopped,
                              record->steps,
                              record->life_nanos,
                              record->since_nanos,
                              record->until_nanos,
                              record->gain,
                              record->live,
                              record->blocks,
                              record->rate,
                              record->variance,
                              {0}};
    memcpy(finding.levels, record->levels, sizeof finding.levels);
    *VECTOR_ADD(&reading->profile->findings) = finding;
}

static void read_timeline(struct reading *reading, const Pprof__Timeline *timeline)
{
    if (!pprof_timeline_is_sound(timeline)) {
        fail(reading, "it is corrupt: its timeline is not valid");
        return;
    }
    uint32_t *stacks = NEW(uint32_t, timeline->n_node_caller + 1);
    size_t *depths = NEW(size_t, timeline->n_node_caller + 1);
    for (size_t i = 0; i < timeline->n_node_caller && reading->fault == NULL; i++) {
        depths[i + 1] = depths[timeline->node_caller[i]];
        uint32_t location = location_for(reading, timeline->node_location_id[i], &depths[i + 1]);
        stacks[i + 1] =
            location != 0 ? stack_for(reading, stacks[timeline->node_caller[i]], location) : 0;
    }
    for (size_t i = 0; i < timeline->n_thread; i++) {
        const Pprof__TimelineThread *thread = timeline->thread[i];
        *VECTOR_ADD(&reading->profile->threads) = (struct event_thread){
            thread->process_id, thread->id, text_at(reading, thread->process_name),
            text_at(reading, thread->name)};
    }
    pprof_timeline_unpack(timeline, stacks, reading->profile);
    free(depths);
    free(stacks);
}

static void read_summary(struct reading *reading, const Pprof__Profile *part)
{
    struct profile *profile = reading->profile;
    for (size_t i = 0; i < part->n_sample_type; i++)
        *VECTOR_ADD(&profile->types) = read_type(reading, part->sample_type[i]);
    for (size_t i = 0; i < part->n_comment; i++)
        facts_parse(profile, profile_string(profile, text_at(reading, part->comment[i])));
    if (part->period_type != NULL)
        profile->period_type = read_type(reading, part->period_type);
    if (part->default_sample_type != 0)
        profile->default_type = text_at(reading, part->default_sample_type);
    profile->time = part->time_nanos != 0 ? part->time_nanos : profile->time;
    profile->duration = part->duration_nanos != 0 ? part->duration_nanos : profile->duration;
    profile->period = part->period != 0 ? part->period : profile->period;
}

/* Two bytes in the file can take a hundred once unpacked. */
static void *allocate(void *argument, size_t size)
{
    struct reading *reading = argument;
    void *memory = (reading->spent += size) <= MOST_RECORD_MEMORY ? malloc(size) : NULL;
    if (memory == NULL)
        fail(reading, "a record is larger than the limit");
    return memory;
}

static void release(void *argument, void *memory)
{
    (void)argument;
    free(memory);
}

static void read_record(struct reading *reading, const uint8_t *start, size_t size)
{
    reading->spent = 0;
    Pprof__Profile *part =
        pprof__profile__unpack(&(ProtobufCAllocator){allocate, release, reading}, size, start);
    if (part == NULL) {
        fail(reading, FOREIGN);
        return;
    }
    if (part->n_string_table > 0)
        *VECTOR_ADD(&reading->texts) = profile_text_of(
            reading->profile, (const char *)part->string_table->data, part->string_table->len);
    if (part->n_mapping > 0)
        read_mapping(reading, part->mapping[0]);
    if (part->n_function > 0)
        read_function(reading, part->function[0]);
    if (part->n_location > 0)
        read_location(reading, part->location[0]);
    if (part->n_sample > 0)
        read_sample(reading, part->sample[0]);
    if (part->history != NULL)
        read_history(reading, part->history);
    if (part->n_finding > 0)
        read_finding(reading, part->finding[0]);
    if (part->timeline != NULL)
        read_timeline(reading, part->timeline);
    read_summary(reading, part);
    pprof__profile__free_unpacked(part, NULL);
}

/* Leaves `*at` beyond the content if the number runs off its end. */
static uint64_t read_number(struct bytes content, size_t *at)
{
    uint64_t number = 0;
    for (unsigned shift = 0; (*at)++ < content.size && shift < 64; shift += 7) {
        number |= (uint64_t)(content.at[*at - 1] & 0x7f) << shift;
        if (content.at[*at - 1] < 0x80)
            break;
    }
    return number;
}

/* Moves `*at` past one record, and returns its field number. */
static uint64_t skip_record(struct reading *reading, struct bytes content, size_t *at)
{
    size_t start = *at;
    uint64_t tag = read_number(content, at);
    uint64_t field = tag >> 3;
    uint64_t size = 0;
    if (tag % 8 == PROTOBUF_C_WIRE_TYPE_VARINT)
        read_number(content, at);
    else if (tag % 8 == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        size = read_number(content, at);
    else if (field > DOC_URL &&
             (tag % 8 == PROTOBUF_C_WIRE_TYPE_64BIT || tag % 8 == PROTOBUF_C_WIRE_TYPE_32BIT))
        size = tag % 8 == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
    else
        field = 0;
    if (field == 0)
        return fail(reading, FOREIGN);
    if (*at > content.size || size > content.size - *at)
        return fail(reading, start == 0 ? FOREIGN : "it is cut short, or is not a pprof profile");
    if (size > (field == STRING || field > DOC_URL ? LARGEST_TEXT : LARGEST_RECORD))
        return fail(reading, field == SAMPLE ? TOO_DEEP : "a record is larger than the limit");
    *at += size;
    return field;
}

static enum pass pass_for(uint64_t field)
{
    if (field == SAMPLE || (field >= HISTORY && field <= TIMELINE))
        return STACKS;
    return field == STRING     ? STRINGS
           : field == LOCATION ? LOCATIONS
           : field <= DOC_URL  ? HEADS
                               : PASSES;
}

static void read_content(struct reading *reading, struct bytes content)
{
    size_t count = 0;
    for (size_t at = 0; at < content.size && reading->fault == NULL;
         skip_record(reading, content, &at))
        if (++count > MOST_RECORDS)
            fail(reading, "it has more than the limit of 20 million records");
    if (content.size == 0)
        fail(reading, "it is empty");
    for (enum pass pass = STRINGS; pass < PASSES; pass++) {
        for (size_t at = 0, done = 0; at < content.size && reading->fault == NULL; done++) {
            size_t start = at;
            if (pass_for(skip_record(reading, content, &at)) == pass)
                read_record(reading, content.at + start, at - start);
            if (pass == STACKS && done % 4096 == 0)
                terminal_progress("Reading", done, count);
        }
        if (reading->texts.count == 0 || reading->texts.at[0] != 0 ||
            (pass == HEADS && reading->profile->types.count == 0))
            fail(reading, "it is cut short, or is not a pprof profile");
    }
}

const char *pprof_read_from(int fd, struct profile *profile)
{
    profile_init(profile);
    struct bytes content;
    struct reading reading = {.profile = profile, .fault = gunzip_file(fd, &content)};
    if (reading.fault == NULL)
        read_content(&reading, content);
    free(content.at);
    free(reading.texts.at);
    free(reading.path.at);
    free(reading.labels.at);
    map_free(&reading.mappings);
    map_free(&reading.functions);
    map_free(&reading.locations);
    map_free(&reading.stacks);
    return reading.fault;
}

const char *pprof_read(const char *path, struct profile *profile)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        const char *fault = os_error_text(-errno);
        profile_init(profile);
        return fault;
    }
    const char *fault = pprof_read_from(fd, profile);
    close(fd);
    return fault;
}

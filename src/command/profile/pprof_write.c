/* Protobuf messages that are concatenated read as one. So each record is packed as a Profile that
 * holds nothing else, and the whole message is never in memory. */
#include "command/profile/pprof_write.h"

#include "command/profile/facts.h"
#include "command/profile/pprof_samples.h"
#include "command/profile/pprof_timeline.h"
#include "command/util/file.h"

enum { BATCH = 256 * 1024 };

struct pprof_writer {
    const struct profile *profile;
    struct gzip_member *member;
    byte_list pending;
};

static void flush(struct pprof_writer *writer)
{
    gzip_add(writer->member, writer->pending.at, writer->pending.count);
    writer->pending.count = 0;
}

static void put(struct pprof_writer *writer, const Pprof__Profile *part)
{
    size_t size = pprof__profile__get_packed_size(part);
    pprof__profile__pack(part, VECTOR_EXTEND(&writer->pending, size));
    if (writer->pending.count >= BATCH)
        flush(writer);
}

#define PUT_ONE(writer, field, record)                                                             \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __typeof__(record) records[] = {record};                                                   \
        part.n_##field = 1;                                                                        \
        part.field = records;                                                                      \
        put(writer, &part);                                                                        \
    } while (0)

static Pprof__ValueType value_type(struct value_type type)
{
    Pprof__ValueType record = PPROF__VALUE_TYPE__INIT;
    record.type = type.name;
    record.unit = type.unit;
    return record;
}

static void put_types(struct pprof_writer *writer)
{
    for (size_t i = 0; i < writer->profile->types.count; i++) {
        Pprof__ValueType type = value_type(writer->profile->types.at[i]);
        PUT_ONE(writer, sample_type, &type);
    }
}

static void put_summary(struct pprof_writer *writer)
{
    const struct profile *profile = writer->profile;
    FOR_EACH_FACT (fact, profile)
        PUT_ONE(writer, comment, (int64_t)fact->comment_id);
    Pprof__ValueType period_type = value_type(profile->period_type);
    Pprof__Profile summary = PPROF__PROFILE__INIT;
    summary.time_nanos = profile->time;
    summary.duration_nanos = profile->duration;
    summary.period_type = &period_type;
    summary.period = profile->period;
    summary.default_sample_type = profile->default_type;
    put(writer, &summary);
}

static void put_mapping(struct pprof_writer *writer, size_t index)
{
    const struct mapping *mapping = &writer->profile->mappings.at[index];
    Pprof__Mapping record = PPROF__MAPPING__INIT;
    record.id = index + 1;
    record.memory_start = mapping->start;
    record.memory_limit = mapping->limit;
    record.file_offset = mapping->file_offset;
    record.filename = mapping->path;
    record.build_id = mapping->build_id;
    /* Without this pprof would look for the binary, and overwrite our names. */
    record.has_functions = true;
    record.has_filenames = record.has_line_numbers = record.has_inline_frames = mapping->has_lines;
    PUT_ONE(writer, mapping, &record);
}

static void put_location(struct pprof_writer *writer, size_t index)
{
    const struct location *location = &writer->profile->locations.at[index];
    Pprof__Line *lines = NEW(Pprof__Line, location->line_count);
    Pprof__Location record = PPROF__LOCATION__INIT;
    record.id = index + 1;
    record.mapping_id = location->mapping;
    record.address = location->address;
    record.n_line = location->line_count;
    record.line = NEW(Pprof__Line *, location->line_count);
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct line *line = &writer->profile->lines.at[location->first_line + i];
        pprof__line__init(record.line[i] = &lines[i]);
        lines[i].function_id = line->function;
        lines[i].line = line->number;
    }
    PUT_ONE(writer, location, &record);
    free(record.line);
    free(lines);
}

static void put_function(struct pprof_writer *writer, size_t index)
{
    const struct function *function = writer->profile->functions.items.at[index].bytes;
    Pprof__Function record = PPROF__FUNCTION__INIT;
    record.id = index + 1;
    record.name = function->name;
    record.system_name = function->system_name;
    record.filename = function->file;
    record.start_line = function->start_line;
    PUT_ONE(writer, function, &record);
}

static Pprof__Sample *new_history_stack(const struct profile *profile, uint32_t stack)
{
    VECTOR(uint64_t) locations = {0};
    for (; stack != 0; stack = profile->stacks.at[stack].caller)
        *VECTOR_ADD(&locations) = profile->stacks.at[stack].location;
    Pprof__Sample *record = NEW(Pprof__Sample, 1);
    pprof__sample__init(record);
    record->n_location_id = locations.count;
    record->location_id = locations.at;
    return record;
}

static void put_history(struct pprof_writer *writer)
{
    const struct profile *profile = writer->profile;
    Pprof__History history = PPROF__HISTORY__INIT;
    history.stack = NEW(Pprof__Sample *, profile->shares.count);
    history.moment = NEW(Pprof__Moment *, profile->moments.count);
    Pprof__Moment *records = NEW(Pprof__Moment, profile->moments.count);
    uint32_t *stacks = NEW(uint32_t, profile->shares.count);
    int64_t *bytes = NEW(int64_t, profile->shares.count);
    struct map numbers = {0};
    for (size_t i = 0; i < profile->shares.count; i++) {
        uint32_t *number = map_slot(&numbers, profile->shares.at[i].stack);
        if (*number == 0) {
            history.stack[history.n_stack] =
                new_history_stack(profile, profile->shares.at[i].stack);
            *number = (uint32_t)++history.n_stack;
        }
        stacks[i] = *number - 1;
        bytes[i] = profile->shares.at[i].bytes;
    }
    for (size_t i = 0; i < profile->moments.count; i++) {
        const struct moment *moment = &profile->moments.at[i];
        pprof__moment__init(history.moment[history.n_moment++] = &records[i]);
        records[i].time_nanos = moment->time;
        records[i].total = moment->total;
        records[i].process = moment->process;
        records[i].n_stack = records[i].n_bytes = moment->share_count;
        records[i].stack = stacks + moment->first_share;
        records[i].bytes = bytes + moment->first_share;
    }
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.history = history.n_moment > 0 ? &history : NULL;
    put(writer, &part);

    for (size_t i = 0; i < history.n_stack; i++) {
        free(history.stack[i]->location_id);
        free(history.stack[i]);
    }
    map_free(&numbers);
    free(history.stack);
    free(history.moment);
    free(records);
    free(stacks);
    free(bytes);
}

static void put_finding(struct pprof_writer *writer, struct finding finding)
{
    Pprof__Finding record = PPROF__FINDING__INIT;
    record.stack = new_history_stack(writer->profile, finding.stack);
    record.has_stopped = finding.has_stopped;
    record.steps = finding.steps;
    record.life_nanos = finding.life;
    record.since_nanos = finding.since;
    record.until_nanos = finding.until;
    record.gain = finding.gain;
    record.live = finding.live;
    record.blocks = finding.blocks;
    record.rate = finding.rate;
    record.variance = finding.variance;
    record.n_levels = FINDING_LEVELS;
    record.levels = finding.levels;
    PUT_ONE(writer, finding, &record);
    free(record.stack->location_id);
    free(record.stack);
}

static void put_timeline(struct pprof_writer *writer)
{
    Pprof__Timeline timeline;
    pprof_timeline_pack(writer->profile, &timeline);
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.timeline = &timeline;
    put(writer, &part);
    pprof_timeline_free(&timeline);
}

byte_list pprof_encode(const struct profile *profile)
{
    struct pprof_writer writer = {.profile = profile, .member = gzip_begin()};
    put_summary(&writer);
    for (size_t i = 0; i < profile->strings.items.count; i++) {
        const struct interned *string = &profile->strings.items.at[i];
        PUT_ONE(&writer, string_table, ((ProtobufCBinaryData){string->size, string->bytes}));
    }
    for (size_t i = 0; i < profile->mappings.count; i++)
        put_mapping(&writer, i);
    for (size_t i = 0; i < profile->functions.items.count; i++)
        put_function(&writer, i);
    for (size_t i = 0; i < profile->locations.count; i++)
        put_location(&writer, i);
    put_history(&writer);
    if (profile->events.count > 0)
        put_timeline(&writer);
    for (size_t i = 0; i < profile->findings.count; i++)
        put_finding(&writer, profile->findings.at[i]);
    flush(&writer);
    byte_list file = {0};
    writer.member = pprof_samples_encode(profile, writer.member, &file);
    /* The types come last, so that a copy that is cut between two samples or two gzip members is
     * refused for lacking them. */
    put_types(&writer);
    flush(&writer);
    free(writer.pending.at);
    gzip_end(writer.member, &file);
    return file;
}

int pprof_write(const struct profile *profile, int fd)
{
    byte_list file = pprof_encode(profile);
    int error = file_write_all(fd, file.at, file.count);
    free(file.at);
    return error;
}

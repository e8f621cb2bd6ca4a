/* Chrome's trace-event JSON. A thread's samples become nested slices, which every viewer draws. */
#include "command/report/json_fields.h"
#include "command/report/report.h"

#include <inttypes.h>

struct trace_slice {
    struct site site;
    uint64_t start;
};

struct trace_writer {
    struct json *json;
    const struct query *query;
    struct profile *profile;
    uint64_t origin;
    struct event_thread thread;      /* the one being written; the fields below are about it */
    uint32_t kind;                   /* of its latest sample */
    uint64_t end;                    /* of that sample */
    VECTOR(struct trace_slice) open; /* outermost first */
};

/* Times are in whole microseconds, as viewers add fractions inexactly and then see neighbouring
 * slices overlap. */
#define MICROSECOND 1000

/* The members that every event has. */
static void put_event(struct trace_writer *trace, const char *phase, const char *category,
                      uint64_t time, const char *name)
{
    json_string(trace->json, "ph", phase);
    json_string(trace->json, "cat", category);
    json_int(trace->json, "pid", trace->thread.process);
    json_int(trace->json, "tid", trace->thread.id);
    json_uint(trace->json, "ts", time / MICROSECOND);
    json_string(trace->json, "name", name);
}

static void put_name(struct trace_writer *trace, const char *what, text_id name)
{
    JSON_ROW (trace->json) {
        put_event(trace, "M", "__metadata", 0, what);
        JSON_OBJECT (trace->json, "args")
            json_string(trace->json, "name", profile_string(trace->profile, name));
    }
}

/* Writes the outermost first, as viewers take the first of two equal slices for the parent. */
static void close_slices(struct trace_writer *trace, size_t kept)
{
    for (size_t i = kept; i < trace->open.count; i++)
        JSON_ROW (trace->json) {
            const struct trace_slice *slice = &trace->open.at[i];
            put_event(trace, "X", trace->kind == EVENT_CPU ? "cpu" : "asleep", slice->start,
                      profile_string(trace->profile, slice->site.function));
            json_uint(trace->json, "dur", trace->end / MICROSECOND - slice->start / MICROSECOND);
            JSON_OBJECT (trace->json, "args")
                json_string(trace->json, "file", profile_string(trace->profile, slice->site.file));
        }
    trace->open.count = kept;
}

static uint64_t since_origin(const struct trace_writer *trace, int64_t time)
{
    return (uint64_t)time - MIN((uint64_t)time, trace->origin);
}

/* Timers fire unevenly, so a sample that is close to the one before it starts where that one ends.
 * A CPU sample then keeps its length, and a sleep keeps its end. */
static void add_sample(struct trace_writer *trace, const struct event *event)
{
    uint64_t start = since_origin(trace, event->time);
    uint64_t duration = (uint64_t)event->duration;
    bool is_cpu = event->kind == EVENT_CPU;
    bool touches =
        trace->open.count > 0 && start <= trace->end + (is_cpu ? duration / 2 : MILLISECOND / 2);
    uint64_t end = is_cpu && touches ? trace->end + duration : start + duration;
    if (touches && end <= trace->end)
        return;
    if (touches)
        start = trace->end;
    if (!touches || event->kind != trace->kind)
        close_slices(trace, 0);
    trace->kind = event->kind;
    AUTO_FREE struct query_frames frames = query_frames_of(trace->query, event->stack);
    *VECTOR_ADD(&frames) =
        (struct site){.function = profile_text(trace->profile, is_cpu ? "[cpu]" : "[asleep]")};
    for (size_t depth = 0; depth < frames.count; depth++) {
        struct site site = frames.at[frames.count - 1 - depth];
        if (depth < trace->open.count && trace->open.at[depth].site.function != site.function)
            close_slices(trace, depth);
        if (depth == trace->open.count)
            *VECTOR_ADD(&trace->open) = (struct trace_slice){site, start};
    }
    close_slices(trace, frames.count);
    trace->end = end;
}

/* A wait overlaps the thread's samples, so it is an async event, which gets a track of its own. */
static void add_wait(struct trace_writer *trace, const struct event *event)
{
    struct json *json = trace->json;
    uint64_t start = since_origin(trace, event->time);
    for (int is_end = 0; is_end <= 1; is_end++)
        JSON_ROW (json) {
            put_event(trace, is_end ? "e" : "b", "lock",
                      start + (is_end ? (uint64_t)event->duration : 0), "lock wait");
            json_string(json, "id",
                        amount_format("0x%tx", event - trace->profile->events.at + 1).text);
            JSON_OBJECT (json, "args")
                if (!is_end) {
                    json_string(json, "lock", amount_format("0x%" PRIx64, event->amount).text);
                    json_fields_site(json, trace->profile,
                                     query_site_of(trace->query, event->stack));
                }
        }
}

static int by_thread(const void *a, const void *b, void *argument)
{
    const struct profile *profile = argument;
    const struct event *first = &profile->events.at[*(const uint32_t *)a];
    const struct event *second = &profile->events.at[*(const uint32_t *)b];
    const struct event_thread *one = &profile->threads.at[first->thread];
    const struct event_thread *other = &profile->threads.at[second->thread];
    int order = COMPARE(map_pair(one->process, one->id), map_pair(other->process, other->id));
    return order != 0 ? order : COMPARE(first->time, second->time);
}

/* A thread that was renamed is shown under its last name. */
static void end_thread(struct trace_writer *trace, bool ends_process)
{
    close_slices(trace, 0);
    put_name(trace, "thread_name", trace->thread.name);
    if (ends_process)
        put_name(trace, "process_name", trace->thread.process_name);
}

static void add_threads(struct trace_writer *trace)
{
    const struct profile *profile = trace->profile;
    AUTO_FREE uint32_t *order = NEW(uint32_t, profile->events.count);
    size_t count = 0;
    for (uint32_t i = 0; i < profile->events.count; i++)
        if (profile->events.at[i].kind != EVENT_ALLOCATION)
            order[count++] = i;
    qsort_r(order, count, sizeof *order, by_thread, trace->profile);
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &profile->events.at[order[i]];
        const struct event_thread *thread = &profile->threads.at[event->thread];
        if (i > 0 && (thread->process != trace->thread.process || thread->id != trace->thread.id))
            end_thread(trace, thread->process != trace->thread.process);
        trace->thread = *thread;
        if (event->kind == EVENT_LOCK)
            add_wait(trace, event);
        else
            add_sample(trace, event);
    }
    if (count > 0)
        end_thread(trace, true);
}

static void add_live_heap(struct trace_writer *trace, const struct moment *moment)
{
    uint32_t pid = facts_pid_of(trace->profile, moment);
    struct figure numbered = amount_format("live heap %" PRIu32, moment->process + 1);
    trace->thread = (struct event_thread){.process = pid, .id = pid};
    JSON_ROW (trace->json) {
        put_event(trace, "C", "heap", since_origin(trace, moment->time),
                  pid != 0 ? "live heap" : numbered.text);
        JSON_OBJECT (trace->json, "args")
            json_int(trace->json, "bytes", moment->total);
    }
}

static int write_trace(struct report *report)
{
    struct profile *profile = report->query.profile;
    struct json *json = json_open(report->output);
    struct trace_writer trace = {json, &report->query, profile,
                                 .origin = (uint64_t)profile_earliest(profile)};
    JSON_ARRAY (json, "traceEvents") {
        add_threads(&trace);
        VECTOR_FOR_EACH (moment, &profile->moments)
            add_live_heap(&trace, moment);
        json_newline(json);
    }
    json_string(json, "displayTimeUnit", "ms");
    JSON_OBJECT (json, "otherData") {
        /* As a string, because a double would round it. */
        json_string(json, "start_nanos", amount_format("%" PRIu64, trace.origin).text);
        json_fields_notices(json, profile);
    }
    json_close(json);
    free(trace.open.at);
    return 0;
}

const struct format TRACE_FORMAT = {"trace", ".trace", .write = write_trace, .shows_time = true};

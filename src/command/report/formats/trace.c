/* Chrome's trace-event JSON. A thread's samples become nested slices, which every viewer draws. */
#include "command/report/formats/json.h"
#include "command/report/markup.h"

#include <inttypes.h>

struct slice {
    text_id name;
    text_id file;
    uint64_t start;
};

struct trace {
    struct report *report;
    const struct profile *profile;
    uint64_t origin;
    size_t count;
    const struct event_thread *thread; /* the rest is about this one */
    uint32_t kind;
    uint64_t end;
    VECTOR(struct slice) open; /* outermost first */
};

/* Viewers add fractions up inexactly, and then take neighbours for overlapping. */
static uint64_t microseconds(uint64_t nanoseconds)
{
    return nanoseconds / 1000;
}

/* Leaves the event open, before its name. */
static void begin_event(struct trace *trace, char phase, const char *category,
                        const struct event_thread *thread, uint64_t time)
{
    fprintf(trace->report->output,
            "%s\n{\"ph\":\"%c\",\"cat\":\"%s\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32,
            trace->count++ > 0 ? "," : "", phase, category, thread->process, thread->id);
    fprintf(trace->report->output, ",\"ts\":%" PRIu64 ",\"name\":", microseconds(time));
}

static void put_name(struct trace *trace, const char *what, const struct event_thread *thread,
                     text_id name)
{
    begin_event(trace, 'M', "__metadata", thread, 0);
    markup_json(trace->report->output, what);
    json_text(trace->report, ",\"args\":{\"name\":", name);
    fputs("}}", trace->report->output);
}

static void close_slices(struct trace *trace, size_t kept)
{
    /* Outermost first, as viewers take the first of two equal slices for the parent. */
    for (size_t i = kept; i < trace->open.count; i++) {
        const struct slice *slice = &trace->open.at[i];
        begin_event(trace, 'X', trace->kind == EVENT_CPU ? "cpu" : "asleep", trace->thread,
                    slice->start);
        json_text(trace->report, "", slice->name);
        fprintf(trace->report->output, ",\"dur\":%" PRIu64,
                microseconds(trace->end) - microseconds(slice->start));
        json_text(trace->report, ",\"args\":{\"file\":", slice->file);
        fputs("}}", trace->report->output);
    }
    trace->open.count = kept;
}

static uint64_t since_origin(const struct trace *trace, int64_t time)
{
    return (uint64_t)time - MIN((uint64_t)time, trace->origin);
}

/* Timers fire unevenly, so a CPU sample is moved to touch the one before it. It keeps its length. A
 * sleep keeps its end. */
static void add_sample(struct trace *trace, const struct event *event)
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
    size_t count;
    uint32_t *lines = lists_lines_of(trace->profile, event->stack, &count);
    for (size_t depth = 0; depth <= count; depth++) {
        struct site site = {profile_text(trace->report->profile, is_cpu ? "[cpu]" : "[asleep]"), 0,
                            0};
        if (depth > 0)
            site = lists_site_at(trace->report, lines[count - depth]);
        if (depth < trace->open.count && trace->open.at[depth].name != site.function)
            close_slices(trace, depth);
        if (depth == trace->open.count)
            *VECTOR_ADD(&trace->open) = (struct slice){site.function, site.file, start};
    }
    close_slices(trace, count + 1);
    trace->end = end;
    free(lines);
}

/* A wait overlaps the thread's samples, so it goes on a track of its own. */
static void add_wait(struct trace *trace, const struct event *event)
{
    FILE *output = trace->report->output;
    struct site site = lists_site_of(trace->report, event->stack);
    for (int is_end = 0; is_end <= 1; is_end++) {
        begin_event(trace, is_end ? 'e' : 'b', "lock", trace->thread,
                    since_origin(trace, event->time) + (is_end ? (uint64_t)event->duration : 0));
        fprintf(output, "\"lock wait\",\"id\":\"0x%tx\",\"args\":{",
                event - trace->profile->events.at + 1);
        if (!is_end) {
            fprintf(output, "\"lock\":\"0x%" PRIx64 "\",", event->amount);
            json_site(trace->report, site);
        }
        fputs("}}", output);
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

/* A thread goes by its last name. */
static void end_thread(struct trace *trace, bool ends_process)
{
    close_slices(trace, 0);
    put_name(trace, "thread_name", trace->thread, trace->thread->name);
    if (ends_process)
        put_name(trace, "process_name", trace->thread, trace->thread->process_name);
}

static void add_threads(struct trace *trace)
{
    const struct profile *profile = trace->profile;
    uint32_t *order = NEW(uint32_t, profile->events.count);
    size_t count = 0;
    for (uint32_t i = 0; i < profile->events.count; i++)
        if (profile->events.at[i].kind != EVENT_ALLOCATION)
            order[count++] = i;
    qsort_r(order, count, sizeof *order, by_thread, trace->report->profile);
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &profile->events.at[order[i]];
        const struct event_thread *thread = &profile->threads.at[event->thread];
        if (i > 0 && (thread->process != trace->thread->process || thread->id != trace->thread->id))
            end_thread(trace, thread->process != trace->thread->process);
        trace->thread = thread;
        if (event->kind == EVENT_LOCK)
            add_wait(trace, event);
        else
            add_sample(trace, event);
    }
    if (count > 0)
        end_thread(trace, true);
    free(order);
}

static void add_live_heap(struct trace *trace)
{
    for (size_t i = 0; i < trace->profile->moments.count; i++) {
        const struct moment *moment = &trace->profile->moments.at[i];
        uint32_t pid = profile_pid_of(trace->profile, moment);
        begin_event(trace, 'C', "heap", &(struct event_thread){.process = pid, .id = pid},
                    since_origin(trace, moment->time));
        fputs("\"live heap", trace->report->output);
        if (pid == 0)
            fprintf(trace->report->output, " %" PRIu32, moment->process + 1);
        fprintf(trace->report->output, "\",\"args\":{\"bytes\":%" PRId64 "}}", moment->total);
    }
}

static int format_trace(struct report *report)
{
    struct trace trace = {report, report->profile,
                          .origin = (uint64_t)profile_earliest(report->profile)};
    fputs("{\"traceEvents\":[", report->output);
    add_threads(&trace);
    add_live_heap(&trace);
    fprintf(report->output,
            "\n],\"displayTimeUnit\":\"ms\",\"otherData\":{\"start_nanos\":\"%" PRIu64
            "\",\"notices\":",
            trace.origin);
    json_notices(report->output, report->profile);
    fputs("}}\n", report->output);
    free(trace.open.at);
    return 0;
}

const struct format TRACE_FORMAT = {"trace", ".trace", .write = format_trace, .shows_time = true};

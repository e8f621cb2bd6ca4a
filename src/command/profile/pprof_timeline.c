#include "command/profile/pprof_timeline.h"

/* Gives each stack that an event needs a number from 1, callers first. */
static uint32_t *pack_stacks(const struct profile *profile, Pprof__Timeline *timeline)
{
    uint32_t *nodes = NEW(uint32_t, profile->stacks.count);
    for (size_t i = 0; i < profile->events.count; i++)
        for (uint32_t at = profile->events.at[i].stack; at != 0 && nodes[at] == 0;
             at = profile->stacks.at[at].caller)
            nodes[at] = 1;
    timeline->node_caller = NEW(uint32_t, profile->stacks.count);
    timeline->node_location_id = NEW(uint64_t, profile->stacks.count);
    size_t count = 0;
    for (size_t i = 1; i < profile->stacks.count; i++) {
        if (nodes[i] == 0)
            continue;
        timeline->node_caller[count] = nodes[profile->stacks.at[i].caller];
        timeline->node_location_id[count] = profile->stacks.at[i].location;
        nodes[i] = (uint32_t)++count;
    }
    timeline->n_node_caller = timeline->n_node_location_id = count;
    return nodes;
}

static void pack_threads(const struct profile *profile, Pprof__Timeline *timeline)
{
    timeline->thread = NEW(Pprof__TimelineThread *, profile->threads.count);
    for (size_t i = 0; i < profile->threads.count; i++) {
        Pprof__TimelineThread *record = timeline->thread[timeline->n_thread++] =
            NEW(Pprof__TimelineThread, 1);
        pprof__timeline_thread__init(record);
        record->process_id = profile->threads.at[i].process;
        record->id = profile->threads.at[i].id;
        record->process_name = profile->threads.at[i].process_name;
        record->name = profile->threads.at[i].name;
    }
}

void pprof_timeline_pack(const struct profile *profile, Pprof__Timeline *timeline)
{
    pprof__timeline__init(timeline);
    uint32_t *nodes = pack_stacks(profile, timeline);
    pack_threads(profile, timeline);
    size_t count = profile->events.count;
    timeline->time_step = NEW(int64_t, timeline->n_time_step = count);
    timeline->duration_nanos = NEW(int64_t, timeline->n_duration_nanos = count);
    timeline->amount = NEW(uint64_t, timeline->n_amount = count);
    timeline->kind = NEW(uint32_t, timeline->n_kind = count);
    timeline->node = NEW(uint32_t, timeline->n_node = count);
    timeline->thread_index = NEW(uint32_t, timeline->n_thread_index = count);
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &profile->events.at[i];
        timeline->time_step[i] =
            (int64_t)((uint64_t)event->time - (i > 0 ? (uint64_t)event[-1].time : 0));
        timeline->duration_nanos[i] = event->duration;
        timeline->amount[i] = event->amount;
        timeline->kind[i] = event->kind;
        timeline->node[i] = nodes[event->stack];
        timeline->thread_index[i] = event->thread;
    }
    free(nodes);
}

void pprof_timeline_free(Pprof__Timeline *timeline)
{
    for (size_t i = 0; i < timeline->n_thread; i++)
        free(timeline->thread[i]);
    void *lists[] = {timeline->thread,    timeline->node_caller,    timeline->node_location_id,
                     timeline->time_step, timeline->duration_nanos, timeline->amount,
                     timeline->kind,      timeline->node,           timeline->thread_index};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free(lists[i]);
}

bool pprof_timeline_is_valid(const Pprof__Timeline *timeline)
{
    size_t count = timeline->n_time_step;
    bool valid = timeline->n_node_location_id == timeline->n_node_caller &&
                 timeline->n_duration_nanos == count && timeline->n_amount == count &&
                 timeline->n_kind == count && timeline->n_node == count &&
                 timeline->n_thread_index == count;
    for (size_t i = 0; valid && i < timeline->n_node_caller; i++)
        valid = timeline->node_caller[i] <= i;
    for (size_t i = 0; valid && i < count; i++)
        valid = timeline->node[i] <= timeline->n_node_caller &&
                timeline->thread_index[i] < timeline->n_thread && timeline->duration_nanos[i] >= 0;
    return valid;
}

void pprof_timeline_unpack(const Pprof__Timeline *timeline, const uint32_t *stacks,
                           struct profile *profile)
{
    uint32_t first_thread = (uint32_t)(profile->threads.count - timeline->n_thread);
    int64_t time = 0;
    for (size_t i = 0; i < timeline->n_time_step; i++) {
        time = profile_sum(time, timeline->time_step[i]);
        /* A later version may have more kinds. */
        if (timeline->kind[i] >= EVENT_CPU && timeline->kind[i] <= EVENT_ALLOCATION)
            *VECTOR_ADD(&profile->events) =
                (struct event){time,
                               timeline->duration_nanos[i],
                               timeline->amount[i],
                               timeline->kind[i],
                               stacks[timeline->node[i]],
                               first_thread + timeline->thread_index[i]};
    }
}

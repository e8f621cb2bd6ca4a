#include "command/time/wall.h"

#include "command/scan/tasks.h"

#include <string.h>

/* A thread that has run for longer than this since its last CPU sample may be anywhere. */
#define RECENT (100 * MILLISECOND)
enum { RECENT_TICKS = 4 };

static void give(struct wall *wall, const struct wall_thread *thread, struct time_sample sample)
{
    sample.thread = thread->own_id;
    memcpy(sample.name, thread->glance.name, sizeof sample.name);
    wall->outlet->sink(wall->outlet->argument, &sample);
}

static void settle(struct wall *wall, struct wall_thread *thread, bool has_sample)
{
    bool is_recent = has_sample || thread->running <= MAX(RECENT, RECENT_TICKS * wall->tick);
    if (thread->running != 0)
        give(wall, thread,
             (struct time_sample){.kind = TIME_RUNNING,
                                  .labels = thread->last_labels,
                                  .stack = is_recent ? thread->last_stack : ROOT_UNKNOWN,
                                  .duration = thread->running});
    thread->running = 0;
}

static struct wall_thread meet(const struct wall *wall, pid_t id)
{
    struct task_status status = tasks_status(wall->pid, id);
    return (struct wall_thread){.id = id,
                                .own_id = status.runs_code ? (uint32_t)status.own_id : 0,
                                .last_stack = ROOT_UNKNOWN};
}

static void update_threads(struct wall *wall)
{
    pid_list ids = process_threads(wall->pid);
    __typeof__(wall->threads) old = wall->threads;
    memset(&wall->threads, 0, sizeof wall->threads);
    map_free(&wall->by_own_id);
    size_t next = 0;
    for (size_t i = 0; i < ids.count; i++) {
        for (; next < old.count && old.at[next].id < ids.at[i]; next++)
            settle(wall, &old.at[next], false);
        bool is_known = next < old.count && old.at[next].id == ids.at[i];
        struct wall_thread thread = is_known ? old.at[next++] : meet(wall, ids.at[i]);
        *VECTOR_ADD(&wall->threads) = thread;
        *map_slot(&wall->by_own_id, thread.own_id) = (uint32_t)wall->threads.count;
    }
    for (; next < old.count; next++)
        settle(wall, &old.at[next], false);
    free(old.at);
    free(ids.at);
}

void wall_look(struct wall *wall, int64_t since, uint64_t duration)
{
    update_threads(wall);
    for (size_t i = 0; i < wall->threads.count; i++) {
        struct wall_thread *thread = &wall->threads.at[i];
        if (thread->own_id == 0)
            continue;
        glance_again(&thread->glance, wall->walker, wall->pid, thread->id);
        if (thread->glance.state == GLANCE_RUNNING)
            thread->running += duration;
        if (thread->glance.state != GLANCE_ASLEEP)
            continue;
        if (thread->glance.is_new)
            time_count_walk(wall->outlet, thread->glance.stack.root);
        give(wall, thread,
             (struct time_sample){
                 .kind = TIME_ASLEEP,
                 .labels = queue_reader_labels_of(wall->ring, thread->own_id, &thread->place),
                 .stack = thread->glance.stack.context,
                 .time = since,
                 .duration = duration});
    }
}

void wall_take_cpu(struct wall *wall, const struct time_sample *sample)
{
    uint32_t place = map_find(&wall->by_own_id, sample->thread);
    if (place == 0)
        return;
    struct wall_thread *thread = &wall->threads.at[place - 1];
    thread->last_stack = sample->stack;
    thread->last_labels = sample->labels;
    settle(wall, thread, true);
}

void wall_settle(struct wall *wall)
{
    for (size_t i = 0; i < wall->threads.count; i++)
        settle(wall, &wall->threads.at[i], false);
}

void wall_clear(struct wall *wall)
{
    free(wall->threads.at);
    memset(&wall->threads, 0, sizeof wall->threads);
    map_free(&wall->by_own_id);
}

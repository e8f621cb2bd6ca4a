#include "command/time/wall.h"

#include "command/proc/tasks.h"

#include <string.h>

/* After this much running time, a thread's last CPU sample no longer says where it is. */
#define RECENT (100 * MILLISECOND)
enum { RECENT_TICKS = 4 };

static void emit(struct wall *wall, const struct wall_thread *thread, struct time_sample sample)
{
    sample.thread = thread->own_id;
    memcpy(sample.name, thread->state.name, sizeof sample.name);
    wall->output->sink(wall->output->argument, &sample);
}

static void flush_running(struct wall *wall, struct wall_thread *thread, bool has_sample)
{
    bool is_recent = has_sample || thread->running <= MAX(RECENT, RECENT_TICKS * wall->tick);
    if (thread->running != 0)
        emit(wall, thread,
             (struct time_sample){.kind = TIME_RUNNING,
                                  .labels = thread->last_labels,
                                  .stack = is_recent ? thread->last_stack : ROOT_UNKNOWN,
                                  .duration = thread->running});
    thread->running = 0;
}

static struct wall_thread new_thread(const struct wall *wall, pid_t id)
{
    struct task_status status = tasks_status(wall->pid, id);
    return (struct wall_thread){.id = id,
                                .own_id = status.runs_code ? (uint32_t)status.own_id : 0,
                                .last_stack = ROOT_UNKNOWN};
}

/* Merges the sorted list of the threads that exist now with those that are known. */
static void update_threads(struct wall *wall)
{
    pid_list ids = process_threads(wall->pid);
    __typeof__(wall->threads) old = wall->threads;
    memset(&wall->threads, 0, sizeof wall->threads);
    map_free(&wall->by_own_id);
    size_t next = 0;
    for (size_t i = 0; i < ids.count; i++) {
        for (; next < old.count && old.at[next].id < ids.at[i]; next++)
            flush_running(wall, &old.at[next], false);
        bool is_known = next < old.count && old.at[next].id == ids.at[i];
        struct wall_thread thread = is_known ? old.at[next++] : new_thread(wall, ids.at[i]);
        *VECTOR_ADD(&wall->threads) = thread;
        *map_slot(&wall->by_own_id, thread.own_id) = (uint32_t)wall->threads.count;
    }
    for (; next < old.count; next++)
        flush_running(wall, &old.at[next], false);
    free(old.at);
    free(ids.at);
}

void wall_poll(struct wall *wall, int64_t since, uint64_t duration)
{
    update_threads(wall);
    for (size_t i = 0; i < wall->threads.count; i++) {
        struct wall_thread *thread = &wall->threads.at[i];
        if (thread->own_id == 0)
            continue;
        thread_state_update(&thread->state, wall->unwinder, wall->pid, thread->id);
        if (thread->state.activity == ACTIVITY_RUNNING)
            thread->running += duration;
        if (thread->state.activity != ACTIVITY_ASLEEP)
            continue;
        if (thread->state.is_new_stack)
            time_count_failed_unwind(wall->output, thread->state.stack.root);
        emit(wall, thread,
             (struct time_sample){.kind = TIME_ASLEEP,
                                  .labels = queue_reader_labels_of(wall->queue, thread->own_id,
                                                                   &thread->labels_hint),
                                  .stack = thread->state.stack.context,
                                  .time = since,
                                  .duration = duration});
    }
}

void wall_add_cpu_sample(struct wall *wall, const struct time_sample *sample)
{
    uint32_t index = map_find(&wall->by_own_id, sample->thread);
    if (index == 0)
        return;
    struct wall_thread *thread = &wall->threads.at[index - 1];
    thread->last_stack = sample->stack;
    thread->last_labels = sample->labels;
    flush_running(wall, thread, true);
}

void wall_flush(struct wall *wall)
{
    for (size_t i = 0; i < wall->threads.count; i++)
        flush_running(wall, &wall->threads.at[i], false);
}

void wall_clear(struct wall *wall)
{
    free(wall->threads.at);
    memset(&wall->threads, 0, sizeof wall->threads);
    map_free(&wall->by_own_id);
}

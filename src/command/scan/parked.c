#include "command/scan/parked.h"

#include "command/proc/tasks.h"
#include "command/util/map.h"

#define PATIENCE (2 * SECOND)

enum { MOST_THREADS = 1 << 20, MOST_VECTOR_BYTES = 1 << 16 };

static void add(stopped_threads *threads, const struct space *space, pid_t id, uint64_t address)
{
    struct stopped_thread thread = {.id = id};
    if (!space_read(space, address, &thread.state, sizeof thread.state))
        return;
    thread.state.vectors_size = MIN(thread.state.vectors_size, (uint64_t)MOST_VECTOR_BYTES);
    thread.vectors = memory_new(1, thread.state.vectors_size);
    space_read(space, thread.state.vectors, thread.vectors, thread.state.vectors_size);
    *VECTOR_ADD(threads) = thread;
}

static bool try_collect(const struct ledger_header *header, const struct space *space,
                        stopped_threads *threads)
{
    VECTOR(uint64_t) addresses = {0};
    struct map by_id = {0};
    struct ledger_thread thread;
    for (uint64_t at = ACQUIRE(&header->scanning.still);
         at != 0 && addresses.count < MOST_THREADS && space_read(space, at, &thread, sizeof thread);
         at = thread.next) {
        *VECTOR_ADD(&addresses) = at;
        *map_slot(&by_id, thread.id) = (uint32_t)addresses.count;
    }
    /* Listed second, as only a thread that has yet to park can start another. */
    pid_list ids = process_threads(space->pid);
    size_t accounted = 0;
    for (size_t i = 0; i < ids.count; i++) {
        struct task_status status = tasks_status(space->pid, ids.at[i]);
        uint32_t found = map_find(&by_id, (uint64_t)status.own_id);
        if (found != 0 && addresses.at != NULL)
            add(threads, space, ids.at[i], addresses.at[found - 1]);
        else
            accounted += !status.runs_code;
    }
    /* One that has just ended may have started another first. */
    pid_list again = process_threads(space->pid);
    bool all = threads->count + accounted == ids.count && again.count == ids.count;
    for (size_t i = 0; all && i < ids.count; i++)
        all = ids.at[i] == again.at[i];
    free(again.at);
    free(ids.at);
    free(addresses.at);
    map_free(&by_id);
    return all;
}

bool parked_collect(const struct ledger_header *header, const struct space *space,
                    stopped_threads *threads)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + PATIENCE;
    while (!try_collect(header, space, threads)) {
        if (os_now(CLOCK_MONOTONIC) >= deadline)
            return false;
        stopped_threads_free(threads);
        os_sleep(MILLISECOND);
    }
    return true;
}

#include "command/scan/parked_threads.h"

#include "command/proc/tasks.h"
#include "command/util/map.h"

#define TIMEOUT (2 * SECOND)

enum { MAX_THREADS = 1 << 20, MAX_VECTOR_BYTES = 1 << 16 };

static void add(stopped_threads *threads, const struct host_memory *memory, pid_t id,
                uint64_t address)
{
    struct stopped_thread thread = {.id = id};
    if (!host_memory_read(memory, address, &thread.state, sizeof thread.state))
        return;
    thread.state.vectors_size = MIN(thread.state.vectors_size, (uint64_t)MAX_VECTOR_BYTES);
    thread.vectors = memory_new(1, thread.state.vectors_size);
    host_memory_read(memory, thread.state.vectors, thread.vectors, thread.state.vectors_size);
    *VECTOR_ADD(threads) = thread;
}

static bool try_collect(const struct ledger_header *header, const struct host_memory *memory,
                        stopped_threads *threads)
{
    AUTO_FREE VECTOR(uint64_t) addresses = {0};
    AUTO(map_free) struct map by_id = {0};
    struct cpu_thread thread;
    for (uint64_t at = ACQUIRE(&header->scanning.parked);
         at != 0 && addresses.count < MAX_THREADS &&
         host_memory_read(memory, at, &thread, sizeof thread);
         at = thread.next) {
        *VECTOR_ADD(&addresses) = at;
        *map_slot(&by_id, thread.id) = (uint32_t)addresses.count;
    }
    /* The threads are listed after the parked ones, because one that has yet to park may start
     * another. */
    AUTO_FREE pid_list ids = process_threads(memory->pid);
    size_t accounted = 0;
    for (size_t i = 0; i < ids.count; i++) {
        struct task_status status = tasks_status(memory->pid, ids.at[i]);
        uint32_t found = map_find(&by_id, (uint64_t)status.own_id);
        if (found != 0 && addresses.at != NULL)
            add(threads, memory, ids.at[i], addresses.at[found - 1]);
        else
            accounted += !status.runs_code;
    }
    /* One that has just ended may have started another first. */
    AUTO_FREE pid_list again = process_threads(memory->pid);
    bool all = threads->count + accounted == ids.count && again.count == ids.count;
    for (size_t i = 0; all && i < ids.count; i++)
        all = ids.at[i] == again.at[i];
    return all;
}

bool parked_threads_collect(const struct ledger_header *header, const struct host_memory *memory,
                            stopped_threads *threads)
{
    uint64_t deadline = os_now(CLOCK_MONOTONIC) + TIMEOUT;
    while (!try_collect(header, memory, threads)) {
        if (os_now(CLOCK_MONOTONIC) >= deadline)
            return false;
        stopped_threads_free(threads);
        os_sleep(MILLISECOND);
    }
    return true;
}

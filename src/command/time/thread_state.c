#include "command/time/thread_state.h"

#include "command/proc/tasks.h"

#include <string.h>

enum { MAX_ATTEMPTS = 3 };

void thread_state_update(struct thread_state *state, struct remote_unwinder *unwinder, pid_t pid,
                         pid_t id)
{
    uint64_t progress = tasks_progress(pid, id);
    bool slept = state->activity == ACTIVITY_ASLEEP && progress != 0 && progress == state->progress;
    state->progress = progress;
    state->is_new_stack = !slept;
    /* A thread that has woken and waits for a CPU has made no progress either, so ask. */
    struct task_syscall call;
    bool may_read = tasks_syscall(pid, id, &call);
    if (slept && may_read && !call.running)
        return;
    state->stack = UNKNOWN_STACK;
    state->activity = ACTIVITY_GONE;
    struct process thread;
    if (!process_read_thread(pid, id, &thread) || strchr("ZX", thread.state) != NULL)
        return;
    snprintf(state->name, sizeof state->name, "%.*s", QUEUE_NAME_SIZE - 1, thread.name);
    state->activity = may_read || thread.state == 'R' ? ACTIVITY_RUNNING : ACTIVITY_ASLEEP;
    /* A stack counts only if the thread has not moved while it was read. */
    for (int i = 0; i < MAX_ATTEMPTS && may_read && !call.running; i++) {
        struct dwarf_registers registers = {{[CPU_SP] = call.sp, [CPU_PC] = call.pc},
                                            .known = 1U << CPU_SP | 1U << CPU_PC};
        state->stack =
            remote_unwind(unwinder, registers, (struct stack_memory){.thread = id}, call.in_call);
        uint64_t before = call.hash;
        may_read = tasks_syscall(pid, id, &call);
        if (may_read && call.hash == before) {
            state->activity = ACTIVITY_ASLEEP;
            return;
        }
    }
}

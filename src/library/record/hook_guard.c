#include "library/record/hook_guard.h"

#include "library/host/identity.h"
#include "library/record/fork_gate.h"

WIPED_ON_FORK _Atomic uint32_t hook_guard_generation;
THREAD_LOCAL struct hook_guard_local hook_guard_local = {.mode = GUARD_NEW_THREAD};

void hook_guard_refresh_threads(void)
{
    /* The count survives a fork, so that no generation of the parent's is valid in a child. */
    static _Atomic uint32_t count;
    RELEASE(&hook_guard_generation,
            GUARD_FIRST_GENERATION + atomic_fetch_add(&count, 1) % INT32_MAX);
}

static bool has_state(const struct hook_guard_local *local)
{
    return local->thread != NULL && local->incarnation == host_incarnation();
}

void hook_guard_update(void)
{
    struct thread *thread = hook_guard_local.thread;
    threads_update(thread, hook_guard_local.labels);
    /* While work is left, each of this thread's hooks comes here and does a step of it. */
    if (blocks_tidy(host_blocks()))
        thread->refresh_count--;
}

bool hook_guard_admit(enum guard_purpose purpose)
{
    struct hook_guard_local *local = &hook_guard_local;
    if (hook_guard_is_inside() && host_header() != NULL)
        ledger_count_loss(host_ledger(), LOSS_REENTRY);
    if (hook_guard_is_inside() || (hook_guard_is_ignoring() && purpose == FOR_ALLOCATION))
        return false;
    uint32_t mode = hook_guard_mark_inside();
    uint32_t generation = ACQUIRE(&hook_guard_generation);
    fork_gate_pass();
    if (generation == 0 || host_header() == NULL) {
        local->thread = NULL;
    } else if (!has_state(local)) {
        local->incarnation = host_incarnation();
        if ((local->thread = threads_acquire()) == NULL)
            ledger_count_loss(host_ledger(), LOSS_THREAD);
    }
    if (local->thread != NULL) {
        if (local->thread->generation != generation)
            walker_reset(&local->thread->walker);
        local->thread->generation = generation;
        hook_guard_update();
        mode = mode == GUARD_IGNORING ? mode : generation;
    }
    hook_guard_restore(mode);
    return local->thread != NULL;
}

void hook_guard_set_labels(uint32_t labels)
{
    struct hook_guard_local *local = &hook_guard_local;
    local->labels = labels;
    if (host_header() == NULL)
        return;
    if (!has_state(local)) {
        /* Time samples need the labels too, even if the thread never allocates. */
        if (threads_are_observed() && !hook_guard_is_inside())
            hook_guard_admit(FOR_BOOKKEEPING);
    } else if (hook_guard_is_inside()) {
        /* The interrupted hook is using the state, so leave the update to the next one. */
        local->thread->refresh_count--;
    } else {
        uint32_t mode = hook_guard_mark_inside();
        threads_set_labels(local->thread, labels);
        hook_guard_restore(mode);
    }
}

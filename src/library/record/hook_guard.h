/* A thread's stay in the ledger. For hooks. */
#pragma once

#include "library/record/host.h"

struct visit {
    struct thread *thread; /* NULL: do not record */
    uint32_t pass;
};

/* Until visit_leave, a signal handler that allocates on this thread is turned away. The pass is
 * taken before anything is read, as a handler that forks before that gives the child a new thread.
 */
ALWAYS_INLINE struct visit visit_enter(bool freeing)
{
    struct visit visit = {NULL, local.pass};
    local.pass = PASS_RECORDING;
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(visit.pass != ACQUIRE(&gate.generation))) {
        host_heed(visit.pass);
        bool is_admitted = threads_enter(freeing) != NULL;
        visit.pass = local.pass;
        if (!is_admitted)
            return visit;
        local.pass = PASS_RECORDING;
        atomic_signal_fence(memory_order_seq_cst);
        if (local.thread == NULL) {
            host_heed(visit.pass);
            return visit;
        }
    }
    visit.thread = local.thread;
    if (visit.thread == NULL)
        __builtin_unreachable();
    if (UNLIKELY(visit.thread->attention != LOAD(&host.ledger.view.header->attention)))
        threads_catch_up(visit.thread);
    return visit;
}

ALWAYS_INLINE void visit_leave(struct visit visit)
{
    host_heed(visit.pass);
}

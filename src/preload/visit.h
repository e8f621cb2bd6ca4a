/* A thread's stay in the ledger. For hooks. */
#pragma once

#include "preload/host.h"

struct visit {
    struct thread *thread; /* NULL: do not record */
    uint32_t pass;
};

/* Until visit_leave, a signal handler that allocates on this thread is turned away. */
ALWAYS_INLINE struct visit visit_enter(bool freeing)
{
    struct visit visit = {local.thread, local.pass};
    if (UNLIKELY(visit.pass != ACQUIRE(&gate.generation))) {
        visit.thread = threads_enter(freeing);
        visit.pass = local.pass;
        if (visit.thread == NULL)
            return visit;
    } else if (visit.thread == NULL) {
        __builtin_unreachable();
    }
    local.pass = PASS_RECORDING;
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(visit.thread->attention != LOAD(&host.ledger.view.header->attention)))
        threads_catch_up(visit.thread);
    return visit;
}

ALWAYS_INLINE void visit_leave(struct visit visit)
{
    host_heed(visit.pass);
}

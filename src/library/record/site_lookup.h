/* Finds or adds the site of a stack, also for what is not on the heap: pools, calls and lock waits.
 * For hooks. */
#pragma once

#include "library/record/threads.h"

/* What sets a site apart, beside its stack, its thread and its labels. See struct ledger_site. */
struct site_key {
    int32_t function;
    uint16_t size_class;
    uint16_t kind;
};

/* Adds a site for the stack that the thread's walker took last. Returns 0 if there is no room. */
uint32_t site_add(struct thread *thread, uint64_t hash, struct site_key key, uint32_t labels);

/* The site of the caller's stack; or 0, after a counted loss. Call it inside the hook guard. */
uint32_t site_lookup(struct thread *thread, struct site_key key, uint32_t labels,
                     struct registers caller);

/* Counts one event under the caller's stack, unless recording is stopped. */
void site_count_event(enum site_kind kind, int32_t function, struct registers caller);

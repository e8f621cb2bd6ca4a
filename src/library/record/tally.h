/* Sites that count something other than the heap. For hooks. */
#pragma once

#include "library/record/threads.h"

/* Adds a site for the walker's last stack. It fills in the rest of `key`; `labels` is a set of
 * scopes.h. Returns 0 when there is no room. */
uint32_t tally_add_site(struct thread *thread, uint64_t hash, struct site_key key, uint32_t labels);

/* Finds or adds the site of the caller's stack, during a visit. 0 after a counted loss. */
uint32_t tally_site(struct thread *thread, struct site_key key, uint32_t labels,
                    struct registers caller);

/* Counts one, unless recording is stopped. */
void tally_event(enum site_kind kind, int32_t function, struct registers caller);

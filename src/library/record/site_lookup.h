/* Finds or adds the site of a stack, also for what is not on the heap: pools, calls and lock waits.
 * For hooks.
 *
 * These functions deal in site words: see site_table.h. Whoever is given one holds the site, and
 * either passes that on to a cell or calls site_drop. */
#pragma once

#include "library/host/ledger.h"
#include "library/record/threads.h"

/* What sets a site apart, beside its stack, its thread and its labels. See struct ledger_site. */
struct site_key {
    int32_t function;
    uint8_t size_class;
    uint8_t halves;
    uint16_t kind;
};

/* Starts with no sites. Call it for each new ledger, once its table of blocks is ready. */
void site_lookup_init(void);

ALWAYS_INLINE struct indexed_table site_records(void)
{
    return (struct indexed_table){&host_ledger()->view, LEDGER_SITES};
}

/* The thread's private site with this hash, or 0. A program tends to repeat its stacks in their
 * first order, so this tries the successor of the last one found before it waits for the index. */
ALWAYS_INLINE uint32_t site_find_private(struct thread *thread, uint64_t hash)
{
    uint32_t index = thread->expected_site;
    if (host_site(index)->hash != hash || index == 0)
        index = record_index_find(&thread->sites, site_records(), hash);
    if (index == 0)
        return 0;
    const struct ledger_site *site = host_site(index);
    uint32_t step = (LOAD(&site->notes) & SITE_OWNER_HAS_NEXT) != 0;
    thread->expected_site = index + step;
    __builtin_prefetch(site + step);
    return index;
}

/* The site of the stack that the thread's walker took last, which is not among the thread's private
 * ones. Returns 0 if there is no room. */
uint32_t site_find_or_add(struct thread *thread, uint64_t hash, struct site_key key,
                          uint32_t labels);

/* The site of the caller's stack; or 0, after a counted loss. Call it inside the hook guard. */
uint32_t site_lookup(struct thread *thread, struct site_key key, uint32_t labels,
                     struct registers caller);

/* Counts one event under the caller's stack, unless recording is stopped. */
void site_count_event(enum site_kind kind, int32_t function, struct registers caller);

/* Adds to a site's counters. If it is private, it must be the calling thread's. */
void site_count(uint32_t word, uint64_t objects, uint64_t space);

/* Keeps the totals of all sites from moving between them, until site_unlock_all. Call it inside the
 * hook guard. */
void site_lock_all(void);
void site_unlock_all(void);

/* For the two functions below. */
void site_count_holder(uint32_t word, int change);

/* Adds a holder to a site that the caller holds. */
ALWAYS_INLINE void site_hold(uint32_t word)
{
    if (UNLIKELY(site_word_is_shared(word)))
        site_count_holder(word, 1);
}

ALWAYS_INLINE void site_drop(uint32_t word)
{
    if (UNLIKELY(site_word_is_shared(word)))
        site_count_holder(word, -1);
}

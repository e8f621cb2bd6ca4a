#include "library/record/record.h"

#include "common/base/os.h"
#include "common/base/sampling.h"
#include "common/ledger/peak.h"
#include "library/record/hook_guard.h"
#include "library/record/tally.h"
#include "library/record/warn.h"

#include <errno.h>

COLD void record_loss(enum ledger_loss cause)
{
    ledger_count_loss(&host.ledger, cause);
    int error = LOAD(&host.ledger.error);
    /* A child that was forked inside a hook finishes it in blank memory, and has lost nothing. */
    if (gate.header == NULL)
        return;
    if (error == 0 || error == -EDQUOT)
        WARN_ONCE(WARNING_FULL, "the ledger is full, so profiles will be incomplete; raise "
                                "HEAPLEDGER_MAX_MEMORY");
    else
        WARN_ONCE(WARNING_FULL,
                  "the ledger cannot grow, so profiles will be incomplete: ", os_error_text(error));
}

/* What one allocation adds to its site. */
struct charge {
    uint64_t objects;
    uint64_t space;
    uint32_t size_class; /* see struct ledger_site */
};

static NOINLINE uint32_t add_site(struct thread *thread, uint64_t hash, uint32_t size_class)
{
    return tally_add_site(thread, hash, (struct site_key){.size_class = (uint16_t)size_class},
                          thread->labels);
}

static COLD uint32_t count_as_unknown(uint64_t objects, uint64_t space)
{
    struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, SITE_UNKNOWN);
    atomic_fetch_add(&site->objects, objects);
    atomic_fetch_add(&site->space, space);
    record_loss(LOSS_STACK);
    return SITE_UNKNOWN;
}

/* Adds the allocation to its site's counters, and returns the site. */
ALWAYS_INLINE uint32_t count(struct thread *thread, struct charge charge, struct registers caller)
{
    uint64_t hash = walker_walk(&thread->walker, caller.pc, caller.sp, caller.fp) ^ thread->salt ^
                    charge.size_class * HASH_GOLDEN;
    uint32_t index = sites_find(&thread->sites, hash)->site;
    if (UNLIKELY(index == 0) && (index = add_site(thread, hash, charge.size_class)) == 0)
        return count_as_unknown(charge.objects, charge.space);
    struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, index);
    OWNER_ADD(&site->objects, charge.objects);
    OWNER_ADD(&site->space, charge.space);
    return index;
}

static NOINLINE struct charge estimate(uint64_t size)
{
    uint64_t weight = sampling_weight(size, host.options.sample);
    return (struct charge){weight, sampling_space(size, weight), size_class_of(size)};
}

ALWAYS_INLINE struct charge charge_for(uint64_t size)
{
    return LIKELY(gate.exact) ? (struct charge){1, size, 0} : estimate(size);
}

static NOINLINE void count_as_freed_since(uint64_t peak, uint32_t site, uint64_t space)
{
    peak_count_free(host.ledger.view.header, ledger_record(&host.ledger.view, LEDGER_SITES, site),
                    peak, space);
}

/* An allocation that was not sampled leaves no trace but in the countdown. */
ALWAYS_INLINE void check_last_block(struct thread *thread)
{
    if (UNLIKELY(thread->last_countdown != local.countdown))
        thread->last_block = 0;
}

/* Accounts for the end of a block that was in the table. */
ALWAYS_INLINE void uncount(struct thread *thread, struct block block)
{
    if (UNLIKELY(block.site == 0 || block.birth < LOAD(&thread->share.round)))
        return;
    struct charge charge = charge_for(block.size);
    /* A site has one thread, so no other's block at that address can pass for the last. */
    if (block.address == thread->last_block && block.site == thread->last_site &&
        block.site != SITE_UNKNOWN) {
        struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, block.site);
        OWNER_ADD(&site->temporaries, charge.objects);
    }
    /* In this order, a peak that another thread declares has the block in both its level and its
     * sites, or in neither. */
    level_fall(&thread->share, charge.space);
    uint64_t peak = ACQUIRE(&host.ledger.view.header->peak);
    if (peak_held(peak, block.birth))
        count_as_freed_since(peak, block.site, charge.space);
}

/* Follows a block's entry into the table. Returns whether it is there. */
ALWAYS_INLINE bool settle(struct thread *thread, enum blocks_outcome outcome, void *address,
                          const struct block *overwritten)
{
    if (LIKELY(outcome == BLOCKS_ADDED)) {
        filter_count(address, 1);
    } else if (outcome == BLOCKS_FULL) {
        record_loss(LOSS_BLOCK);
    } else {
        uncount(thread, *overwritten);
        ledger_count_loss(&host.ledger, LOSS_FREE);
    }
    return outcome != BLOCKS_FULL;
}

/* A signal handler may have forked since the cell was detached, and a child has a new ledger. */
ALWAYS_INLINE bool is_current(uint32_t cell)
{
    return cell != 0 && LIKELY(local.detached_in == local.life);
}

void record_nothing(void)
{
    if (!gate.exact)
        sampler_confirm(0);
}

ALWAYS_INLINE void replace(void *block, size_t size, struct registers caller, uint32_t cell,
                           struct charge charge)
{
    struct visit visit = visit_enter(false);
    struct thread *thread = visit.thread;
    if (UNLIKELY(thread == NULL)) {
        record_release(cell);
        return;
    }
    blocks_prefetch(&host.blocks, (uintptr_t)block);
    struct block added = {.size = size, .site = count(thread, charge, caller)};
    if (is_current(cell))
        uncount(thread, blocks_read(&host.blocks, cell));
    else
        cell = 0;
    struct block overwritten;
    enum blocks_outcome outcome =
        blocks_replace(&host.blocks, &thread->cache, cell, (uintptr_t)block, added, &overwritten);
    if (LIKELY(settle(thread, outcome, block, &overwritten)))
        level_rise(&thread->share, charge.space);
    thread->last_block = (uintptr_t)block;
    thread->last_site = added.site;
    thread->last_countdown = local.countdown;
    visit_leave(visit);
}

static NOINLINE void replace_if_sampled(void *block, size_t size, uintptr_t pc, uintptr_t sp,
                                        uintptr_t fp, uint32_t cell)
{
    if (!sampler_confirm(size)) {
        record_release(cell);
        return;
    }
    replace(block, size, (struct registers){pc, sp, fp}, cell, charge_for(size));
}

void record_replacement(void *block, size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp,
                        uint32_t cell)
{
    if (LIKELY(gate.exact))
        replace(block, size, (struct registers){pc, sp, fp}, cell, (struct charge){1, size, 0});
    else
        replace_if_sampled(block, size, pc, sp, fp, cell);
}

static COLD void note_unload(void *block)
{
    if (unwinder_unload(&host.unwinder, (uintptr_t)block))
        host_next_generation();
}

void record_free(void *block)
{
    struct visit visit = visit_enter(true);
    if (UNLIKELY(visit.thread == NULL))
        return;
    struct block removed;
    if (LIKELY(blocks_remove(&host.blocks, &visit.thread->cache, (uintptr_t)block, &removed))) {
        filter_count(block, -1);
        check_last_block(visit.thread);
        uncount(visit.thread, removed);
        if (UNLIKELY(removed.watched))
            note_unload(block);
    }
    visit_leave(visit);
}

uint32_t record_detach(void *block)
{
    if (block == NULL || !filter_may_hold(block))
        return 0;
    struct visit visit = visit_enter(true);
    if (UNLIKELY(visit.thread == NULL))
        return 0;
    check_last_block(visit.thread);
    local.moving = block;
    local.detached_in = local.life;
    uint32_t cell = blocks_detach(&host.blocks, (uintptr_t)block);
    if (cell != 0)
        filter_count(block, -1);
    visit_leave(visit);
    return cell;
}

void record_reattach(uint32_t cell, void *block)
{
    local.moving = NULL;
    struct visit visit = cell != 0 ? visit_enter(true) : (struct visit){0};
    if (visit.thread == NULL)
        return;
    if (is_current(cell)) {
        struct block kept = blocks_read(&host.blocks, cell);
        struct block overwritten;
        enum blocks_outcome outcome =
            blocks_attach(&host.blocks, &visit.thread->cache, cell, (uintptr_t)block, &overwritten);
        if (!settle(visit.thread, outcome, block, &overwritten))
            uncount(visit.thread, kept);
    }
    visit_leave(visit);
}

void record_release(uint32_t cell)
{
    struct visit visit = cell != 0 ? visit_enter(true) : (struct visit){0};
    if (visit.thread == NULL)
        return;
    if (is_current(cell)) {
        uncount(visit.thread, blocks_read(&host.blocks, cell));
        blocks_release(&host.blocks, &visit.thread->cache, cell);
    }
    visit_leave(visit);
}

uint32_t record_site(struct registers caller)
{
    struct visit visit = visit_enter(true);
    if (visit.thread == NULL)
        return 0;
    uint32_t site = count(visit.thread, (struct charge){0}, caller);
    visit_leave(visit);
    return site;
}

bool record_watch(uintptr_t block)
{
    enum blocks_outcome outcome = blocks_watch(&host.blocks, &local.thread->cache, block);
    if (outcome == BLOCKS_ADDED)
        filter_count((void *)block, 1);
    return outcome != BLOCKS_FULL;
}

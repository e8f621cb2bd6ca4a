#include "preload/record.h"

#include "base/os.h"
#include "preload/warn.h"

#include <errno.h>

struct visit {
    struct thread *thread; /* NULL: do not record */
    uint32_t pass;
};

/* Until `leave`, a signal handler that allocates on this thread is turned away. */
ALWAYS_INLINE struct visit enter(bool freeing)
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
    return visit;
}

ALWAYS_INLINE void leave(struct visit visit)
{
    host_heed(visit.pass);
}

static COLD void lose(enum ledger_loss cause)
{
    ledger_count_loss(&host.ledger, cause);
    int error = LOAD(&host.ledger.error);
    if (error == 0 || error == -EDQUOT)
        WARN_ONCE(WARNING_FULL, "the ledger is full, so profiles will be incomplete; raise "
                                "HEAPLEDGER_MAX_MEMORY");
    else
        WARN_ONCE(WARNING_FULL,
                  "the ledger cannot grow, so profiles will be incomplete: ", os_error_text(error));
}

static NOINLINE uint32_t add_site(struct thread *thread, uint64_t hash)
{
    uint32_t context = walker_context(&thread->walker);
    return sites_add(&thread->sites, &host.ledger, &host.arena, hash, context, thread->name);
}

static COLD uint32_t count_as_unknown(uint64_t size)
{
    struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, SITE_UNKNOWN);
    atomic_fetch_add(&site->objects, 1);
    atomic_fetch_add(&site->space, size);
    lose(LOSS_STACK);
    return SITE_UNKNOWN;
}

/* Adds the allocation to its site's counters, and returns the site. */
ALWAYS_INLINE uint32_t count(struct thread *thread, uint64_t size, struct registers caller)
{
    uint64_t hash =
        walker_walk(&thread->walker, caller.pc, caller.sp, caller.fp) ^ thread->name_hash;
    uint32_t index = sites_find(&thread->sites, hash)->site;
    if (UNLIKELY(index == 0) && (index = add_site(thread, hash)) == 0)
        return count_as_unknown(size);
    struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, index);
    OWNER_ADD(&site->objects, 1);
    OWNER_ADD(&site->space, size);
    return index;
}

ALWAYS_INLINE void uncount(struct thread *thread, struct block block)
{
    OWNER_ADD(&thread->live, -(int64_t)block.size);
}

static COLD void settle(struct thread *thread, enum blocks_outcome outcome, struct block added,
                        const struct block *overwritten)
{
    if (outcome == BLOCKS_FULL) {
        uncount(thread, added);
        lose(LOSS_BLOCK);
    } else {
        uncount(thread, *overwritten);
        ledger_count_loss(&host.ledger, LOSS_FREE);
    }
}

void record_nothing(void)
{
    local.countdown = 0;
}

void record_replacement(void *block, size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp,
                        uint32_t cell)
{
    local.countdown = 0;
    struct visit visit = enter(false);
    struct thread *thread = visit.thread;
    if (UNLIKELY(thread == NULL)) {
        record_release(cell);
        return;
    }
    if (UNLIKELY(thread->epoch != blocks_epoch(&host.blocks)))
        threads_catch_up(thread);
    struct block added = {.size = size,
                          .site = count(thread, size, (struct registers){pc, sp, fp})};
    OWNER_ADD(&thread->live, (int64_t)size);
    if (cell != 0)
        uncount(thread, blocks_read(&host.blocks, cell));
    struct block overwritten;
    enum blocks_outcome outcome =
        blocks_replace(&host.blocks, &thread->stock, cell, (uintptr_t)block, added, &overwritten);
    if (UNLIKELY(outcome != BLOCKS_ADDED))
        settle(thread, outcome, added, &overwritten);
    leave(visit);
}

static COLD void note_unload(void *block)
{
    if (unwinder_unload(&host.unwinder, (uintptr_t)block))
        host_next_generation();
}

void record_free(void *block)
{
    struct visit visit = enter(true);
    if (UNLIKELY(visit.thread == NULL))
        return;
    struct block removed;
    if (LIKELY(blocks_remove(&host.blocks, &visit.thread->stock, (uintptr_t)block, &removed))) {
        uncount(visit.thread, removed);
        if (UNLIKELY(removed.watched))
            note_unload(block);
    }
    leave(visit);
}

uint32_t record_detach(void *block)
{
    if (block == NULL || !filter_may_hold(block))
        return 0;
    struct visit visit = enter(true);
    if (UNLIKELY(visit.thread == NULL))
        return 0;
    uint32_t cell = blocks_detach(&host.blocks, (uintptr_t)block);
    leave(visit);
    return cell;
}

void record_reattach(uint32_t cell, void *block)
{
    struct visit visit = cell != 0 ? enter(true) : (struct visit){0};
    if (visit.thread == NULL)
        return;
    struct block kept = blocks_read(&host.blocks, cell);
    struct block overwritten;
    enum blocks_outcome outcome =
        blocks_attach(&host.blocks, &visit.thread->stock, cell, (uintptr_t)block, &overwritten);
    if (outcome != BLOCKS_ADDED)
        settle(visit.thread, outcome, kept, &overwritten);
    leave(visit);
}

void record_release(uint32_t cell)
{
    struct visit visit = cell != 0 ? enter(true) : (struct visit){0};
    if (visit.thread == NULL)
        return;
    uncount(visit.thread, blocks_read(&host.blocks, cell));
    blocks_release(&host.blocks, &visit.thread->stock, cell);
    leave(visit);
}

bool record_watch(uintptr_t block)
{
    return blocks_watch(&host.blocks, &local.thread->stock, block) != BLOCKS_FULL;
}

#include "library/api/pools.h"

#include "common/base/sampling.h"
#include "library/api/label_sets.h"
#include "library/record/hook_guard.h"
#include "library/record/record.h"
#include "library/record/tally.h"

enum { FIRST_BITS = 4, BUCKET_SIZE_BITS = 2 };

#define LARGEST_SIZE (CELL_SIZE_HIGH >> (CELL_ADDRESS_BITS - 32) | UINT32_MAX)

/* Its lock comes in the place of a shard's. */
struct pool {
    alignas(CACHE_LINE) struct lock lock;
    uint32_t bits;
    _Atomic uint32_t count;
    _Atomic uint32_t *buckets;
};

struct pools {
    struct pool by_ordinal[SCOPES_MOST_VALUES + 1];
};

static struct pools *create_pools(void)
{
    struct pools *pools = arena_take(&host.arena, sizeof *pools);
    struct pools *earlier = NULL;
    atomic_store(&host.ledger.view.header->has_pools, 1);
    return pools == NULL || atomic_compare_exchange_strong(&host.pools, &earlier, pools) ? pools
                                                                                         : earlier;
}

static _Atomic uint32_t *bucket_of(const struct pool *pool, uintptr_t address)
{
    return &pool->buckets[address * HASH_GOLDEN >> (64 - pool->bits)];
}

static void chain(struct pool *pool, uint32_t index)
{
    struct ledger_cell *cell = blocks_cell(&host.blocks, index);
    _Atomic uint32_t *bucket = bucket_of(pool, LOAD(&cell->address) & CELL_ADDRESS);
    STORE(&cell->next, LOAD(bucket));
    STORE(bucket, index);
}

/* Gives the pool these buckets, or with NULL releases its cells. */
static void move_cells(struct pool *pool, struct thread *thread, _Atomic uint32_t *buckets,
                       unsigned bits)
{
    _Atomic uint32_t *old = pool->buckets;
    unsigned old_bits = pool->bits;
    pool->buckets = buckets;
    pool->bits = bits;
    for (size_t i = 0; old != NULL && i < (size_t)1 << old_bits; i++) {
        for (uint32_t index = LOAD(&old[i]), next; index != 0; index = next) {
            next = LOAD(&blocks_cell(&host.blocks, index)->next);
            if (buckets != NULL)
                chain(pool, index);
            else
                blocks_release(&host.blocks, &thread->cache, index);
        }
    }
    if (old != NULL)
        arena_return_array(&host.arena, (void *)old, old_bits + BUCKET_SIZE_BITS);
}

static bool insert(struct pool *pool, struct thread *thread, uintptr_t address, struct block block)
{
    if (pool->buckets == NULL || LOAD(&pool->count) >> pool->bits != 0) {
        unsigned bits = pool->buckets != NULL ? pool->bits + 2 : FIRST_BITS;
        _Atomic uint32_t *buckets = arena_take_array(&host.arena, bits + BUCKET_SIZE_BITS);
        if (buckets != NULL)
            move_cells(pool, thread, buckets, bits);
    }
    uint32_t index = pool->buckets != NULL ? blocks_take(&host.blocks, &thread->cache) : 0;
    if (index == 0)
        return false;
    blocks_write(&host.blocks, index, blocks_epoch(&host.blocks),
                 address | (uint64_t)CELL_POOL << CELL_KIND_SHIFT, block);
    chain(pool, index);
    OWNER_ADD(&pool->count, 1);
    return true;
}

static void remove_block(struct pool *pool, struct thread *thread, uintptr_t address)
{
    uint32_t index =
        pool->buckets != NULL ? blocks_unchain(&host.blocks, bucket_of(pool, address), address) : 0;
    if (index != 0) {
        blocks_release(&host.blocks, &thread->cache, index);
        OWNER_ADD(&pool->count, (uint32_t)-1);
    }
}

/* With no block, the whole pool. */
static void release(uint32_t label, uintptr_t address)
{
    struct pools *pools = gate.header != NULL ? ACQUIRE(&host.pools) : NULL;
    struct pool *pool = pools != NULL ? &pools->by_ordinal[scopes_at(label)->ordinal] : NULL;
    struct visit visit =
        pool != NULL && LOAD(&pool->count) != 0 ? visit_enter(true) : (struct visit){0};
    if (visit.thread == NULL)
        return;
    lock_take(&pool->lock, LOCK_POOL);
    if (address != 0) {
        remove_block(pool, visit.thread, address);
    } else {
        move_cells(pool, visit.thread, NULL, 0);
        STORE(&pool->count, 0);
    }
    lock_release(&pool->lock);
    visit_leave(visit);
}

static uint32_t charge(struct thread *thread, uint32_t label, uint64_t size,
                       struct registers caller)
{
    uint64_t period = host.options.sample;
    uint32_t labels = scopes_join(thread->labels, label);
    struct site_key key = {.kind = SITE_POOL,
                           .size_class = period != 0 ? (uint16_t)size_class_of(size) : 0};
    uint32_t index = tally_site(thread, key, labels != 0 ? labels : label, caller);
    if (index != 0) {
        struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, index);
        uint64_t weight = period != 0 ? sampling_weight(size, period) : 1;
        OWNER_ADD(&site->objects, weight);
        OWNER_ADD(&site->space, period != 0 ? sampling_space(size, weight) : size);
    }
    return index;
}

void pools_allocate(const char *name, void *block, size_t size, struct registers caller)
{
    uintptr_t address = (uintptr_t)block & CELL_ADDRESS;
    uint32_t label = scopes_label(SCOPE_POOL, NULL, name);
    uint32_t ordinal = scopes_at(label)->ordinal;
    if (address == 0 || ordinal == 0)
        return;
    size = MIN(size, LARGEST_SIZE);
    bool is_due = sampler_is_due(size) && (gate.exact || sampler_confirm(size));
    struct visit visit = is_due ? visit_enter(true) : (struct visit){0};
    if (visit.thread == NULL) {
        release(label, address);
        return;
    }
    struct pools *pools = ACQUIRE(&host.pools) != NULL ? LOAD(&host.pools) : create_pools();
    uint32_t site = charge(visit.thread, label, size, caller);
    bool kept = pools != NULL;
    if (kept) {
        struct pool *pool = &pools->by_ordinal[ordinal];
        lock_take(&pool->lock, LOCK_POOL);
        remove_block(pool, visit.thread, address);
        kept = site == 0 ||
               insert(pool, visit.thread, address, (struct block){.size = size, .site = site});
        lock_release(&pool->lock);
    }
    if (!kept)
        record_loss(LOSS_BLOCK);
    visit_leave(visit);
}

void pools_free(const char *name, void *block)
{
    if (((uintptr_t)block & CELL_ADDRESS) != 0)
        release(scopes_label(SCOPE_POOL, NULL, name), (uintptr_t)block & CELL_ADDRESS);
}

void pools_clear(const char *name)
{
    release(scopes_label(SCOPE_POOL, NULL, name), 0);
}

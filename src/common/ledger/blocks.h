/* The table of live blocks: a chained hash table over the ledger's cells.
 *
 * For hooks, on any thread; never calls malloc. Each megabyte of address space belongs to one
 * shard, which has its own lock and buckets, so threads rarely meet and growth comes in small
 * steps. The buckets are private to the host, as a reader only walks the cells.
 *
 * A snapshot needs no lock. It skips cells that are born after it began. A cell that is freed while
 * the snapshot needs it is retired: it stays readable, and is reused only once the snapshot is
 * over. A thread that stalls in one change from one snapshot into the next can make the second miss
 * that block. */
#pragma once

#include "common/base/arena.h"
#include "common/ledger/ledger.h"

enum {
    BLOCKS_REGION_BITS = 20,
    BLOCKS_SHARD_BITS = 12,
    BLOCKS_GROUP = 64,
    BLOCKS_RECENT = 32,
};

struct blocks_shard {
    alignas(CACHE_LINE) struct lock lock;
    uint32_t room; /* how many more blocks fit before the buckets grow */
    uint32_t bits;
    uint32_t mask;
    uint32_t grain_bits; /* addresses that differ only in these low bits share a bucket */
    _Atomic uint32_t *buckets;
};

/* A lock-free stack of cells: the top cell's index, and above it a counter against the ABA
 * problem. */
typedef _Atomic uint64_t cell_stack;

/* Cells are popped from the top, so one that a snapshot still needs holds back all below it. */
struct retired_cells {
    cell_stack stack;
    _Atomic uint32_t count; /* never less than the cells in the stack */
};

struct blocks {
    struct ledger *ledger;
    struct arena *arena;
    struct blocks_shard *shards;
    alignas(CACHE_LINE) cell_stack free_groups; /* the first cells of groups worth reusing */
    struct retired_cells retired[2];            /* see choose_retired */
};

/* One thread's cache of free cells. Zeroed memory is an empty cache.
 *
 * It keeps the few cells that were freed last. Any other goes back to its group of BLOCKS_GROUP
 * neighbours, whose first cell holds a mask of the free ones. Blocks allocated together then get
 * cells that lie together. As they tend to be freed together too, that saves a cache miss on
 * each. */
struct cell_cache {
    uint32_t recent_count;
    uint32_t group; /* the group that new cells come from, and its free cells */
    uint64_t group_mask;
    uint32_t retired_head; /* a batch of retired cells, to be pushed together */
    uint32_t retired_tail;
    uint32_t retired_count;
    uint32_t recent[BLOCKS_RECENT];
};

struct block {
    uint64_t size;
    uint32_t site;  /* 0: the block is in no profile, and is only here for its flag */
    bool flagged;   /* see CELL_FLAGGED */
    uint32_t birth; /* these two are set by reads, and ignored by writes */
    uintptr_t address;
};

enum blocks_outcome { BLOCKS_ADDED, BLOCKS_OVERWROTE, BLOCKS_FULL };

bool blocks_init(struct blocks *blocks, struct ledger *ledger, struct arena *arena);

/* Sets CELL_FLAGGED on the block at `address`, adding one with no site if it is unknown. */
enum blocks_outcome blocks_flag(struct blocks *blocks, struct cell_cache *cache, uintptr_t address);

/* Sets it on the block that `address` points into, if there is one. That takes a pass over all the
 * cells unless the address is near the start of a block. */
void blocks_flag_around(struct blocks *blocks, uintptr_t address);

/* The slow paths of the inline functions below. They are not for other callers. */
bool blocks_refill(struct blocks *blocks, struct cell_cache *cache);
void blocks_return(struct blocks *blocks, uint32_t index);
void blocks_retire(struct blocks *blocks, struct cell_cache *cache, uint32_t index, uint32_t epoch);
uint32_t blocks_retire_and_write(struct blocks *blocks, struct cell_cache *cache, uint32_t old,
                                 uint32_t epoch, uintptr_t address, struct block block);
bool blocks_grow(struct blocks *blocks, struct blocks_shard *shard);

ALWAYS_INLINE struct ledger_cell *blocks_cell(const struct blocks *blocks, uint32_t index)
{
    return ledger_record(&blocks->ledger->view, LEDGER_CELLS, index);
}

ALWAYS_INLINE uint32_t blocks_epoch(const struct blocks *blocks)
{
    return ACQUIRE(&blocks->ledger->view.header->epoch);
}

ALWAYS_INLINE struct blocks_shard *blocks_shard_of(const struct blocks *blocks, uintptr_t address)
{
    /* Heaps are often aligned alike. The second term keeps them out of each other's shards. */
    uintptr_t region = address >> BLOCKS_REGION_BITS;
    region += (region >> BLOCKS_SHARD_BITS) * 1237;
    return &blocks->shards[region % (1U << BLOCKS_SHARD_BITS)];
}

ALWAYS_INLINE _Atomic uint32_t *blocks_bucket_of(const struct blocks_shard *shard,
                                                 uintptr_t address)
{
    /* Neighbouring addresses get neighbouring buckets. Each pass over the buckets starts at a
     * different one, so that blocks a fixed stride apart do not collide. */
    uintptr_t grain = address >> shard->grain_bits;
    return &shard->buckets[(grain + ((grain >> shard->bits) * HASH_GOLDEN >> 32)) & shard->mask];
}

/* Prefetches the bucket that an insertion will need. It takes no lock, so it may guess wrong. */
ALWAYS_INLINE void blocks_prefetch(const struct blocks *blocks, uintptr_t address)
{
    __builtin_prefetch((const void *)blocks_bucket_of(blocks_shard_of(blocks, address), address),
                       1);
}

/* Takes the cell of `address` out of the chain at `link`. Returns its index, or 0. */
ALWAYS_INLINE uint32_t blocks_unchain(const struct blocks *blocks, _Atomic uint32_t *link,
                                      uintptr_t address)
{
    for (uint32_t index; (index = LOAD(link)) != 0;) {
        struct ledger_cell *cell = blocks_cell(blocks, index);
        if ((LOAD(&cell->address) & CELL_ADDRESS) == address) {
            STORE(link, LOAD(&cell->next));
            return index;
        }
        link = &cell->next;
    }
    return 0;
}

ALWAYS_INLINE struct block blocks_read(const struct blocks *blocks, uint32_t index)
{
    const struct ledger_cell *cell = blocks_cell(blocks, index);
    uint64_t address = LOAD(&cell->address);
    uint64_t record = LOAD(&cell->record);
    return (struct block){cell_size(address, record), cell_site(record), address & CELL_FLAGGED,
                          LOAD(&cell->birth), address & CELL_ADDRESS};
}

/* Takes a block out of the hash table, so that another thread may be given its address, while
 * snapshots still see it. Returns its cell, or 0 for an unknown address. The cell must then be
 * passed to blocks_release, blocks_attach or blocks_replace. */
ALWAYS_INLINE uint32_t blocks_detach(struct blocks *blocks, uintptr_t address)
{
    struct blocks_shard *shard = blocks_shard_of(blocks, address);
    uint32_t index = 0;
    lock_take(&shard->lock, LOCK_SHARD);
    if (LIKELY(shard->buckets != NULL))
        index = blocks_unchain(blocks, blocks_bucket_of(shard, address), address);
    shard->room += index != 0;
    lock_release(&shard->lock);
    return index;
}

ALWAYS_INLINE bool blocks_in_snapshot(const struct blocks *blocks, const struct ledger_cell *cell,
                                      uint32_t epoch)
{
    return UNLIKELY(epoch & 1) &&
           LOAD(&cell->birth) < LOAD(&blocks->ledger->view.header->snapshot_start);
}

ALWAYS_INLINE void blocks_release_in(struct blocks *blocks, struct cell_cache *cache,
                                     uint32_t index, uint32_t epoch)
{
    struct ledger_cell *cell = blocks_cell(blocks, index);
    ASSERT(index % BLOCKS_GROUP != 0 && !(LOAD(&cell->address) & CELL_DEAD));
    if (blocks_in_snapshot(blocks, cell, epoch)) {
        blocks_retire(blocks, cache, index, epoch);
        return;
    }
    STORE(&cell->address, 0);
    if (cache->recent_count < BLOCKS_RECENT)
        cache->recent[cache->recent_count++] = index;
    else
        blocks_return(blocks, index);
}

/* Frees the cell of a detached block, or retires it if a snapshot needs it. */
ALWAYS_INLINE void blocks_release(struct blocks *blocks, struct cell_cache *cache, uint32_t index)
{
    blocks_release_in(blocks, cache, index, blocks_epoch(blocks));
}

/* A free cell, or 0. */
ALWAYS_INLINE uint32_t blocks_take(struct blocks *blocks, struct cell_cache *cache)
{
    if (cache->recent_count > 0)
        return cache->recent[--cache->recent_count];
    if (UNLIKELY(cache->group_mask == 0) && !blocks_refill(blocks, cache))
        return 0;
    uint32_t index = cache->group + (uint32_t)__builtin_ctzll(cache->group_mask);
    cache->group_mask &= cache->group_mask - 1;
    return index;
}

/* Puts a detached block into the hash table. If one is already at its address, that is released and
 * copied to `overwritten`. */
ALWAYS_INLINE enum blocks_outcome blocks_attach(struct blocks *blocks, struct cell_cache *cache,
                                                uint32_t index, uintptr_t address,
                                                struct block *overwritten)
{
    struct blocks_shard *shard = blocks_shard_of(blocks, address);
    lock_take(&shard->lock, LOCK_SHARD);
    if (UNLIKELY(shard->room == 0) && !blocks_grow(blocks, shard)) {
        lock_release(&shard->lock);
        blocks_release(blocks, cache, index);
        return BLOCKS_FULL;
    }
    _Atomic uint32_t *bucket = blocks_bucket_of(shard, address);
    uint32_t old = blocks_unchain(blocks, bucket, address);
    STORE(&blocks_cell(blocks, index)->next, LOAD(bucket));
    STORE(bucket, index);
    shard->room -= old == 0;
    lock_release(&shard->lock);
    if (LIKELY(old == 0))
        return BLOCKS_ADDED;
    *overwritten = blocks_read(blocks, old);
    blocks_release(blocks, cache, old);
    return BLOCKS_OVERWROTE;
}

/* Fills in a cell, which publishes it to readers. `address` may have CELL_KIND bits set. */
ALWAYS_INLINE void blocks_write(struct blocks *blocks, uint32_t index, uint32_t epoch,
                                uint64_t address, struct block block)
{
    struct ledger_cell *cell = blocks_cell(blocks, index);
    ASSERT(index % BLOCKS_GROUP != 0 && !(address & CELL_DEAD));
    STORE(&cell->birth, epoch);
    RELEASE(&cell->record, (uint64_t)block.site << 32 | (uint32_t)block.size);
    RELEASE(&cell->address, address | (block.size >> 32 << CELL_ADDRESS_BITS & CELL_SIZE_HIGH) |
                                (block.flagged ? CELL_FLAGGED : 0));
}

/* Records a new block in place of the detached cell `index`, or of nothing if that is 0. A snapshot
 * sees exactly one of the two, which is what realloc needs. */
ALWAYS_INLINE enum blocks_outcome blocks_replace(struct blocks *blocks, struct cell_cache *cache,
                                                 uint32_t index, uintptr_t address,
                                                 struct block block, struct block *overwritten)
{
    uint32_t epoch = blocks_epoch(blocks);
    if (index != 0 && blocks_in_snapshot(blocks, blocks_cell(blocks, index), epoch))
        index = blocks_retire_and_write(blocks, cache, index, epoch, address, block);
    else if (index != 0 || LIKELY((index = blocks_take(blocks, cache)) != 0))
        blocks_write(blocks, index, epoch, address, block);
    if (UNLIKELY(index == 0))
        return BLOCKS_FULL;
    return blocks_attach(blocks, cache, index, address, overwritten);
}

/* `address` is not 0, and fits in CELL_ADDRESS. */
ALWAYS_INLINE enum blocks_outcome blocks_insert(struct blocks *blocks, struct cell_cache *cache,
                                                uintptr_t address, struct block block,
                                                struct block *overwritten)
{
    return blocks_replace(blocks, cache, 0, address, block, overwritten);
}

/* Returns false for an unknown address. */
ALWAYS_INLINE bool blocks_remove(struct blocks *blocks, struct cell_cache *cache, uintptr_t address,
                                 struct block *removed)
{
    uint32_t index = blocks_detach(blocks, address);
    if (UNLIKELY(index == 0))
        return false;
    *removed = blocks_read(blocks, index);
    blocks_release(blocks, cache, index);
    return true;
}

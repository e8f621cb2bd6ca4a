#include "common/ledger/blocks.h"

enum {
    FIRST_BUCKET_BITS = 6,
    SMALL_BUCKET_BITS = 12, /* up to here buckets grow fourfold, to save on rehashing */
    GRAIN_BITS = 5,         /* glibc's blocks are at least this far apart */
    FINEST_GRAIN_BITS = 3,
    /* With this many buckets, each grain of a region has its own. With more, grains get finer. */
    PERFECT_BUCKET_BITS = BLOCKS_REGION_BITS - GRAIN_BITS,
    BUCKET_SIZE_BITS = 2,
    WORTH_REUSING = 8, /* a group with this many free cells goes on `free_groups` */
    RETIRED_BATCH = 128,
};

bool blocks_init(struct blocks *blocks, struct ledger *ledger, struct arena *arena)
{
    *blocks = (struct blocks){.ledger = ledger, .arena = arena};
    blocks->shards = arena_take(arena, sizeof *blocks->shards << BLOCKS_SHARD_BITS);
    /* Skips to the first multiple of BLOCKS_GROUP, where the first group starts. */
    return blocks->shards != NULL && ledger_append(ledger, LEDGER_CELLS, BLOCKS_GROUP - 1) != 0;
}

static uint64_t next_top(uint64_t top, uint32_t head)
{
    return ((top >> 32) + 1) << 32 | head;
}

static void push_cells(struct blocks *blocks, cell_stack *stack, uint32_t head, uint32_t tail)
{
    uint64_t top = LOAD(stack);
    do
        STORE(&blocks_cell(blocks, tail)->next, (uint32_t)top);
    while (!atomic_compare_exchange_weak(stack, &top, next_top(top, head)));
}

static bool is_needed_by_snapshot(const struct blocks *blocks, const struct ledger_cell *cell)
{
    uint64_t address = ACQUIRE(&cell->address);
    return (address & CELL_DEAD) && (blocks_epoch(blocks) & 1) &&
           (uint32_t)address >= LOAD(&blocks->ledger->view.header->snapshot_start);
}

/* Returns 0 if the stack is empty, or if the running snapshot needs its top cell. */
static uint32_t pop_cell(struct blocks *blocks, cell_stack *stack)
{
    for (uint64_t top = ACQUIRE(stack); (uint32_t)top != 0;) {
        const struct ledger_cell *cell = blocks_cell(blocks, (uint32_t)top);
        if (is_needed_by_snapshot(blocks, cell))
            break;
        if (atomic_compare_exchange_weak(stack, &top, next_top(top, LOAD(&cell->next))))
            return (uint32_t)top;
    }
    return 0;
}

/* Marks a cell as free in its group. A group is never on the stack twice: only the call that makes
 * it worth reusing pushes it, and only the thread that pops it clears its mask. */
void blocks_return(struct blocks *blocks, uint32_t index)
{
    uint32_t group = index - index % BLOCKS_GROUP;
    _Atomic uint64_t *mask = &blocks_cell(blocks, group)->record;
    uint64_t bit = (uint64_t)1 << index % BLOCKS_GROUP;
    uint64_t before = LOAD(mask);
    if (lock_is_needless())
        STORE(mask, before + bit);
    else
        before = atomic_fetch_add(mask, bit);
    ASSERT(index != group && !(before & bit));
    if (__builtin_popcountll(before) == WORTH_REUSING - 1)
        push_cells(blocks, &blocks->free_groups, group, group);
}

/* Frees some cells that were retired during snapshots which are now over. */
static bool free_retired_batch(struct blocks *blocks, struct retired_cells *retired)
{
    unsigned count = 0;
    for (uint32_t index; count < RETIRED_BATCH && (index = pop_cell(blocks, &retired->stack)) != 0;
         count++)
        blocks_return(blocks, index);
    if (count > 0)
        atomic_fetch_sub(&retired->count, count);
    return count > 0;
}

bool blocks_refill(struct blocks *blocks, struct cell_cache *cache)
{
    do
        cache->group = pop_cell(blocks, &blocks->free_groups);
    while (cache->group == 0 && (free_retired_batch(blocks, &blocks->retired[0]) ||
                                 free_retired_batch(blocks, &blocks->retired[1])));
    if (cache->group != 0)
        cache->group_mask = atomic_exchange(&blocks_cell(blocks, cache->group)->record, 0);
    else if ((cache->group = ledger_append(blocks->ledger, LEDGER_CELLS, BLOCKS_GROUP)) != 0)
        cache->group_mask = ~(uint64_t)1;
    return cache->group != 0;
}

/* All the cells that one snapshot retires go on one stack, the smaller, and hold back those below
 * them. The table then grows only once the larger is used up, so the two never hold more than twice
 * the cells that are live. */
static struct retired_cells *choose_retired(struct blocks *blocks)
{
    for (size_t i = 0; i < COUNT_OF(blocks->retired); i++) {
        uint32_t top = (uint32_t)ACQUIRE(&blocks->retired[i].stack);
        if (top != 0 && is_needed_by_snapshot(blocks, blocks_cell(blocks, top)))
            return &blocks->retired[i];
    }
    return &blocks->retired[LOAD(&blocks->retired[1].count) < LOAD(&blocks->retired[0].count)];
}

static void add_retired(struct blocks *blocks, struct cell_cache *cache, uint32_t index,
                        uint64_t address)
{
    struct ledger_cell *cell = blocks_cell(blocks, index);
    RELEASE(&cell->address, CELL_DEAD | address);
    STORE(&cell->next, cache->retired_head);
    cache->retired_head = index;
    if (cache->retired_count++ == 0)
        cache->retired_tail = index;
    if (cache->retired_count == RETIRED_BATCH) {
        struct retired_cells *retired = choose_retired(blocks);
        atomic_fetch_add(&retired->count, RETIRED_BATCH);
        push_cells(blocks, &retired->stack, cache->retired_head, cache->retired_tail);
        cache->retired_count = 0;
    }
}

void blocks_retire(struct blocks *blocks, struct cell_cache *cache, uint32_t index, uint32_t epoch)
{
    ASSERT(epoch & 1);
    uint64_t address = LOAD(&blocks_cell(blocks, index)->address);
    /* The reader needs a block's address to find the pools that lie in it, and a retired cell loses
     * its address. So a second cell keeps that. */
    uint32_t tombstone =
        LOAD(&blocks->ledger->view.header->has_pools) ? blocks_take(blocks, cache) : 0;
    if (tombstone != 0) {
        STORE(&blocks_cell(blocks, tombstone)->birth, index);
        STORE(&blocks_cell(blocks, tombstone)->record, address & CELL_ADDRESS);
        add_retired(blocks, cache, tombstone, (uint64_t)CELL_TOMBSTONE << CELL_KIND_SHIFT | epoch);
    }
    add_retired(blocks, cache, index, (address & (CELL_SIZE_HIGH | CELL_KIND)) | epoch);
}

/* The new cell is written first, as taking it can be slow, and a host that is killed meanwhile
 * would otherwise leave neither block in its ledger. */
uint32_t blocks_retire_and_write(struct blocks *blocks, struct cell_cache *cache, uint32_t old,
                                 uint32_t epoch, uintptr_t address, struct block block)
{
    uint32_t index = blocks_take(blocks, cache);
    if (index != 0)
        blocks_write(blocks, index, epoch, address, block);
    blocks_retire(blocks, cache, old, epoch);
    return index;
}

static uint32_t capacity_of(unsigned bits)
{
    return bits < PERFECT_BUCKET_BITS ? 1U << bits >> 1 : 1U << bits;
}

static uint32_t rehash(struct blocks *blocks, struct blocks_shard *shard, _Atomic uint32_t *old,
                       size_t old_count)
{
    uint32_t count = 0;
    for (size_t i = 0; i < old_count; i++) {
        for (uint32_t index = LOAD(&old[i]), next; index != 0; index = next, count++) {
            struct ledger_cell *cell = blocks_cell(blocks, index);
            _Atomic uint32_t *bucket = blocks_bucket_of(shard, LOAD(&cell->address) & CELL_ADDRESS);
            next = LOAD(&cell->next);
            STORE(&cell->next, LOAD(bucket));
            STORE(bucket, index);
        }
    }
    return count;
}

bool blocks_grow(struct blocks *blocks, struct blocks_shard *shard)
{
    ASSERT(lock_is_held(LOCK_SHARD) && shard->room == 0);
    _Atomic uint32_t *old = shard->buckets;
    unsigned old_bits = shard->bits;
    unsigned bits =
        old == NULL ? FIRST_BUCKET_BITS : old_bits + (old_bits < SMALL_BUCKET_BITS ? 2 : 1);
    _Atomic uint32_t *buckets = arena_take_array(blocks->arena, bits + BUCKET_SIZE_BITS);
    if (buckets == NULL) {
        /* Longer chains are slower, but lose nothing. */
        shard->room = old != NULL ? capacity_of(old_bits) : 0;
        return old != NULL;
    }
    shard->buckets = buckets;
    shard->bits = bits;
    shard->mask = (1U << bits) - 1;
    shard->grain_bits =
        (uint32_t)MAX(MIN(BLOCKS_REGION_BITS - (int)bits, GRAIN_BITS), FINEST_GRAIN_BITS);
    uint32_t count = 0;
    if (old != NULL) {
        count = rehash(blocks, shard, old, (size_t)1 << old_bits);
        arena_return_array(blocks->arena, (void *)old, old_bits + BUCKET_SIZE_BITS);
    }
    shard->room = count < capacity_of(bits) ? capacity_of(bits) - count : 1;
    return true;
}

enum blocks_outcome blocks_flag(struct blocks *blocks, struct cell_cache *cache, uintptr_t address)
{
    struct block overwritten;
    uint32_t index = blocks_detach(blocks, address);
    if (index == 0)
        return blocks_insert(blocks, cache, address, (struct block){.flagged = true}, &overwritten);
    atomic_fetch_or(&blocks_cell(blocks, index)->address, CELL_FLAGGED);
    return blocks_attach(blocks, cache, index, address, &overwritten) == BLOCKS_FULL
               ? BLOCKS_FULL
               : BLOCKS_OVERWROTE;
}

/* Flags the block at `start` if it reaches to `address`. Returns whether a block starts there. */
static bool flag_if_reaching(struct blocks *blocks, uintptr_t start, uintptr_t address)
{
    struct blocks_shard *shard = blocks_shard_of(blocks, start);
    lock_take(&shard->lock, LOCK_SHARD);
    uint32_t index = shard->buckets != NULL ? LOAD(blocks_bucket_of(shard, start)) : 0;
    while (index != 0 && blocks_read(blocks, index).address != start)
        index = LOAD(&blocks_cell(blocks, index)->next);
    if (index != 0 && (address == start || address - start < blocks_read(blocks, index).size))
        atomic_fetch_or(&blocks_cell(blocks, index)->address, CELL_FLAGGED);
    lock_release(&shard->lock);
    return index != 0;
}

void blocks_flag_around(struct blocks *blocks, uintptr_t address)
{
    enum { STEP = 1 << FINEST_GRAIN_BITS, NEAR = 4096 };
    for (uintptr_t back = address % STEP; back < MIN(address, (uintptr_t)NEAR); back += STEP)
        if (flag_if_reaching(blocks, address - back, address))
            return;
    uint32_t count = ACQUIRE(&blocks->ledger->view.header->tables[LEDGER_CELLS].count);
    for (uint32_t index = 1; index < count; index++) {
        uint64_t bits = ACQUIRE(&blocks_cell(blocks, index)->address);
        struct block block = blocks_read(blocks, index);
        if (bits != 0 && !(bits & (CELL_DEAD | CELL_KIND)) && address - block.address < block.size)
            flag_if_reaching(blocks, block.address, address);
    }
}

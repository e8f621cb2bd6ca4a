#include "ledger/blocks.h"

enum {
    FIRST_BUCKET_BITS = 6,
    SMALL_BUCKET_BITS = 12, /* below this, memory matters less than rehashing */
    /* With this many buckets, two blocks of one region never share one. */
    PERFECT_BUCKET_BITS = BLOCKS_REGION_BITS - BLOCKS_GRAIN_BITS,
    BUCKET_SIZE_BITS = 2,
};

bool blocks_init(struct blocks *blocks, struct ledger *ledger, struct arena *arena)
{
    *blocks = (struct blocks){.ledger = ledger, .arena = arena};
    blocks->shards = arena_take(arena, sizeof *blocks->shards << BLOCKS_SHARD_BITS);
    return blocks->shards != NULL;
}

static uint64_t depot_after(uint64_t top, uint32_t head)
{
    return ((top >> 32) + 1) << 32 | head;
}

/* The link is stored doubled, so that no snapshot can take it for its own epoch, which is odd. */
static void depot_push(struct blocks *blocks, blocks_depot *depot, uint32_t head)
{
    uint64_t top = LOAD(depot);
    do
        STORE(&blocks_cell(blocks, head)->birth, (uint32_t)top * 2);
    while (!atomic_compare_exchange_weak(depot, &top, depot_after(top, head)));
}

static uint32_t depot_pop(struct blocks *blocks, blocks_depot *depot)
{
    uint64_t top = ACQUIRE(depot);
    while ((uint32_t)top != 0) {
        uint32_t next = LOAD(&blocks_cell(blocks, (uint32_t)top)->birth) / 2;
        if (atomic_compare_exchange_weak(depot, &top, depot_after(top, next)))
            break;
    }
    return (uint32_t)top;
}

/* A batch of cells that died during snapshots which are now over. Its head died last. */
static uint32_t take_dead_batch(struct blocks *blocks, blocks_depot *depot)
{
    uint32_t head = depot_pop(blocks, depot);
    if (head != 0 && (uint32_t)LOAD(&blocks_cell(blocks, head)->address) == blocks_epoch(blocks)) {
        depot_push(blocks, depot, head);
        return 0;
    }
    return head;
}

static uint32_t take_new_batch(struct blocks *blocks)
{
    uint32_t head = ledger_append(blocks->ledger, LEDGER_CELLS, BLOCKS_BATCH);
    if (head != 0) {
        struct ledger_cell *cells = blocks_cell(blocks, head);
        for (uint32_t i = 0; i + 1 < BLOCKS_BATCH; i++)
            STORE(&cells[i].next, head + i + 1);
    }
    return head;
}

bool blocks_refill(struct blocks *blocks, struct blocks_stock *stock)
{
    uint32_t head = stock->full_batch;
    stock->full_batch = 0;
    if (head == 0)
        head = depot_pop(blocks, &blocks->free);
    for (size_t i = 0; head == 0 && i < COUNT_OF(blocks->dead); i++)
        head = take_dead_batch(blocks, &blocks->dead[i]);
    if (head == 0)
        head = take_new_batch(blocks);
    stock->free = head;
    stock->free_count = head != 0 ? BLOCKS_BATCH : 0;
    return head != 0;
}

void blocks_set_aside(struct blocks *blocks, struct blocks_stock *stock)
{
    if (stock->full_batch != 0)
        depot_push(blocks, &blocks->free, stock->full_batch);
    stock->full_batch = stock->free;
    stock->free = 0;
    stock->free_count = 0;
}

void blocks_bury(struct blocks *blocks, struct blocks_stock *stock, uint32_t index, uint32_t epoch)
{
    struct ledger_cell *cell = blocks_cell(blocks, index);
    RELEASE(&cell->address, CELL_DEAD | (LOAD(&cell->address) & CELL_SIZE_HIGH) | epoch);
    STORE(&cell->next, stock->dead);
    stock->dead = index;
    if (++stock->dead_count == BLOCKS_BATCH) {
        depot_push(blocks, &blocks->dead[epoch / 2 % 2], stock->dead);
        stock->dead = 0;
        stock->dead_count = 0;
    }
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
    uint32_t count = 0;
    if (old != NULL) {
        count = rehash(blocks, shard, old, (size_t)1 << old_bits);
        arena_return_array(blocks->arena, (void *)old, old_bits + BUCKET_SIZE_BITS);
    }
    shard->room = count < capacity_of(bits) ? capacity_of(bits) - count : 1;
    return true;
}

enum blocks_outcome blocks_watch(struct blocks *blocks, struct blocks_stock *stock,
                                 uintptr_t address)
{
    struct block overwritten;
    uint32_t index = blocks_detach(blocks, address);
    if (index == 0)
        return blocks_insert(blocks, stock, address, (struct block){.watched = true}, &overwritten);
    atomic_fetch_or(&blocks_cell(blocks, index)->address, CELL_WATCHED);
    return blocks_attach(blocks, stock, index, address, &overwritten) == BLOCKS_FULL
               ? BLOCKS_FULL
               : BLOCKS_OVERWROTE;
}

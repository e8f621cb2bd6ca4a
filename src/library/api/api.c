/* The table that include/heapledger.h looks up. */
#include "common/base/sampling.h"
#include "common/ledger/recording.h"
#include "library/api/pools.h"
#include "library/link/requests.h"
#include "library/record/host.h"
#include "library/runtime/jit.h"
#include "library/time/engine.h"

/* The child of a bare fork has no ledger until it first needs one. */
static int is_present(void)
{
    if (UNLIKELY(ACQUIRE(&gate.generation) == 0))
        threads_enter(true);
    return gate.header != NULL;
}

static int dump(void)
{
    return is_present() ? requests_dump() : -ENOSYS;
}

static int fetch(heapledger_writer *write, void *argument)
{
    return is_present() ? requests_fetch(write, argument) : -ENOSYS;
}

static void control(void (*change)(struct ledger_header *header), void (*follow)(void))
{
    if (!is_present())
        return;
    change(gate.header);
    follow();
}

static void start(void)
{
    control(recording_start, engines_start);
}

static void stop(void)
{
    control(recording_stop, engines_stop);
}

static void resume(void)
{
    control(recording_resume, engines_start);
}

/* These two passes leave the hooks with nothing more to count. */
static void add_sites(struct heapledger_stats *stats, uint32_t round)
{
    uint32_t count = ACQUIRE(&gate.header->tables[LEDGER_SITES].count);
    for (uint32_t index = 1; index < count; index++) {
        const struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, index);
        if (ACQUIRE(&site->context) != 0 && site->kind == SITE_HEAP &&
            LOAD(&site->round) == round) {
            stats->allocations += LOAD(&site->objects);
            stats->allocated_bytes += LOAD(&site->space);
        }
    }
}

static void add_cells(struct heapledger_stats *stats, uint32_t round)
{
    uint32_t count = ACQUIRE(&gate.header->tables[LEDGER_CELLS].count);
    for (uint32_t index = 1; index < count; index++) {
        uint64_t address = ACQUIRE(&blocks_cell(&host.blocks, index)->address);
        if (address == 0 || (address & (CELL_DEAD | CELL_KIND)))
            continue;
        struct block block = blocks_read(&host.blocks, index);
        if (block.site != 0 && block.birth >= round)
            stats->live_blocks +=
                stats->sample != 0 ? sampling_weight(block.size, stats->sample) : 1;
    }
}

static int get_stats(struct heapledger_stats *out, size_t size)
{
    if (out == NULL || !is_present())
        return out == NULL ? -EINVAL : -ENOSYS;
    const struct ledger_header *header = gate.header;
    uint32_t round = ACQUIRE(&header->round);
    int64_t live = level_now();
    live = MAX(live, 0);
    struct heapledger_stats stats = {
        .live_bytes = (uint64_t)live,
        .peak_bytes = (uint64_t)MAX(
            live, LOAD(&header->level.round) == round ? LOAD(&header->level.peak) : 0),
        .overflows = LOAD(&header->overflows),
        .sample = host.options.sample,
        .recording = !LOAD(&header->paused),
    };
    add_sites(&stats, round);
    add_cells(&stats, round);
    if (stats.sample != 0) {
        stats.allocations = (stats.allocations + WEIGHT_ONE / 2) >> WEIGHT_BITS;
        stats.live_blocks = (stats.live_blocks + WEIGHT_ONE / 2) >> WEIGHT_BITS;
    }
    for (size_t cause = 0; cause < LOSS_CAUSES; cause++)
        stats.lost_records += LOAD(&header->losses[cause]);
    memcpy(out, &stats, MIN(size, sizeof stats));
    return 0;
}

static void enter_root(const char *name)
{
    tags_enter_root(name, CPU_CALLER());
}

static void allocate_in_pool(const char *pool, void *block, size_t size)
{
    pools_allocate(pool, block, size, CPU_CALLER());
}

EXPORT extern const struct heapledger_table heapledger_table_1;

const struct heapledger_table heapledger_table_1 = {
    .size = sizeof(struct heapledger_table),
    .present = is_present,
    .dump = dump,
    .fetch = fetch,
    .start = start,
    .stop = stop,
    .resume = resume,
    .stats = get_stats,
    .tag_push = tags_push,
    .tag_pop = tags_pop,
    .root_enter = enter_root,
    .root_leave = tags_leave_root,
    .pool_alloc = allocate_in_pool,
    .pool_free = pools_free,
    .pool_clear = pools_clear,
    .code_add = jit_add,
    .code_move = jit_move,
    .code_remove = jit_remove,
};

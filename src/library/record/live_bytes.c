#include "library/record/live_bytes.h"

#include "common/ledger/peak.h"
#include "library/record/host.h"

enum { PEAK_STEPS = 256, BATCH_STEPS = 512, GROWTH_STEPS = 64 };

static struct ledger_level *own_level(void)
{
    return &host.ledger.view.header->level;
}

static void begin_round(struct ledger_level *level, uint32_t round)
{
    STORE(&level->bytes, 0);
    STORE(&level->peak, 0);
    STORE(&host.level.mark, 0);
    RELEASE(&level->round, round);
    struct ledger_site *shared = ledger_record(&host.ledger.view, LEDGER_SITES, SITE_UNKNOWN);
    STORE(&shared->objects, 0);
    STORE(&shared->space, 0);
    RELEASE(&shared->round, round);
}

void level_enter_round(struct level_share *share, uint32_t round)
{
    STORE(&share->change, 0);
    share->batch = 0;
    STORE(&share->round, round);
    lock_take(&host.level.lock, LOCK_LIVE_BYTES);
    if (LOAD(&own_level()->round) < round)
        begin_round(own_level(), round);
    lock_release(&host.level.lock);
}

static bool is_new_peak(const struct ledger_level *level, int64_t bytes)
{
    int64_t peak = LOAD(&level->peak);
    return bytes > peak + peak / PEAK_STEPS;
}

static void declare_peak(struct ledger_level *level)
{
    lock_take(&host.level.lock, LOCK_LIVE_BYTES);
    int64_t bytes = LOAD(&level->bytes);
    if (is_new_peak(level, bytes)) {
        peak_declare(host.ledger.view.header);
        int64_t after = atomic_load(&level->bytes);
        STORE(&level->peak, MIN(bytes, after));
    }
    lock_release(&host.level.lock);
}

/* The mark only rises, so a heap that swings round it asks for one dump. */
static void check_growth(int64_t bytes)
{
    int64_t mark = LOAD(&host.level.mark);
    if (bytes - mark >= (int64_t)host.options.growth &&
        atomic_compare_exchange_strong(&host.level.mark, &mark, bytes)) {
        atomic_fetch_add(&host.ledger.view.header->growths, 1);
        ledger_wake_dumper(host.ledger.view.header);
    }
}

void level_report(struct level_share *share)
{
    struct ledger_level *level = own_level();
    int64_t change = LOAD(&share->change);
    STORE(&share->change, 0);
    if (UNLIKELY(LOAD(&share->round) != ACQUIRE(&level->round)))
        return;
    int64_t bytes = atomic_fetch_add(&level->bytes, change) + change;
    if (change > 0 && is_new_peak(level, bytes))
        declare_peak(level);
    share->batch = LOAD(&level->peak) / BATCH_STEPS;
    if (host.options.growth != 0) {
        check_growth(bytes);
        share->batch = MIN(share->batch, (int64_t)host.options.growth / GROWTH_STEPS);
    }
    uint32_t threads = LOAD(&level->threads);
    if (threads > 1)
        share->batch = MAX(share->batch / threads, LEVEL_SHARED_BATCH);
}

int64_t level_now(void)
{
    uint32_t round = ACQUIRE(&host.ledger.view.header->round);
    int64_t bytes = LOAD(&own_level()->round) == round ? LOAD(&own_level()->bytes) : 0;
    for (struct thread *thread = ACQUIRE(&host.threads.all); thread != NULL; thread = thread->next)
        bytes += LOAD(&thread->share.round) == round ? LOAD(&thread->share.change) : 0;
    return bytes;
}

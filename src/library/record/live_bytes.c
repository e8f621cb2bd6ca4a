#include "library/record/live_bytes.h"

#include "common/ledger/peak.h"
#include "library/host/ledger.h"
#include "library/host/settings.h"

enum { PEAK_STEPS = 256, BATCH_STEPS = 512, GROWTH_STEPS = 64 };

/* With several threads, smaller batches would make them fight over a small heap's total. */
enum { MIN_SHARED_BATCH = 512 };

static struct lock peak_lock;       /* for declaring a peak or a round */
static _Atomic int64_t growth_mark; /* the live bytes at the last dump for the `growth` option */

void live_bytes_init(void)
{
    peak_lock = (struct lock){0};
    STORE(&growth_mark, 0);
}

static struct ledger_live_bytes *shared_total(void)
{
    return &host_mapped_header()->live_bytes;
}

static void begin_round(struct ledger_live_bytes *total, uint32_t round)
{
    ASSERT(lock_is_held(LOCK_LIVE_BYTES));
    STORE(&total->bytes, 0);
    STORE(&total->peak, 0);
    STORE(&growth_mark, 0);
    RELEASE(&total->round, round);
    struct ledger_site *shared = host_site(SITE_UNKNOWN);
    STORE(&shared->objects, 0);
    STORE(&shared->space, 0);
    RELEASE(&shared->round, round);
}

void live_bytes_enter_round(struct live_bytes_share *share, uint32_t round)
{
    STORE(&share->change, 0);
    share->batch = 0;
    STORE(&share->round, round);
    lock_take(&peak_lock, LOCK_LIVE_BYTES);
    if (LOAD(&shared_total()->round) < round)
        begin_round(shared_total(), round);
    lock_release(&peak_lock);
}

static bool is_new_peak(const struct ledger_live_bytes *total, int64_t bytes)
{
    int64_t peak = LOAD(&total->peak);
    return bytes > peak + peak / PEAK_STEPS;
}

static void declare_peak(struct ledger_live_bytes *total)
{
    lock_take(&peak_lock, LOCK_LIVE_BYTES);
    int64_t bytes = LOAD(&total->bytes);
    if (is_new_peak(total, bytes)) {
        peak_declare(host_mapped_header());
        /* A block that was freed meanwhile may not be part of this peak. */
        int64_t after = atomic_load(&total->bytes);
        STORE(&total->peak, MIN(bytes, after));
    }
    lock_release(&peak_lock);
}

/* The mark only rises, so a heap that swings round it asks for one dump. */
static void check_growth(int64_t bytes)
{
    int64_t mark = LOAD(&growth_mark);
    if (bytes - mark >= (int64_t)settings->options.growth &&
        atomic_compare_exchange_strong(&growth_mark, &mark, bytes)) {
        atomic_fetch_add(&host_mapped_header()->growths, 1);
        ledger_wake_dumper(host_mapped_header());
    }
}

void live_bytes_report(struct live_bytes_share *share)
{
    struct ledger_live_bytes *total = shared_total();
    int64_t change = LOAD(&share->change);
    STORE(&share->change, 0);
    if (UNLIKELY(LOAD(&share->round) != ACQUIRE(&total->round)))
        return;
    int64_t bytes = atomic_fetch_add(&total->bytes, change) + change;
    if (change > 0 && is_new_peak(total, bytes))
        declare_peak(total);
    share->batch = LOAD(&total->peak) / BATCH_STEPS;
    if (settings->options.growth != 0) {
        check_growth(bytes);
        share->batch = MIN(share->batch, (int64_t)settings->options.growth / GROWTH_STEPS);
    }
    uint32_t threads = LOAD(&total->threads);
    if (threads > 1)
        share->batch = MAX(share->batch / threads, MIN_SHARED_BATCH);
}

#include "preload/level.h"

#include "ledger/peak.h"
#include "preload/host.h"

enum { PEAK_STEPS = 256, BATCH_STEPS = 512 };

static bool is_new_peak(int64_t bytes)
{
    int64_t peak = LOAD(&host.level.peak);
    return bytes > peak + peak / PEAK_STEPS;
}

void level_report(struct level_share *share)
{
    struct heap_level *level = &host.level;
    int64_t change = LOAD(&share->change);
    STORE(&share->change, 0);
    int64_t bytes = atomic_fetch_add(&level->bytes, change) + change;
    if (change > 0 && is_new_peak(bytes)) {
        lock_take(&level->lock);
        bytes = LOAD(&level->bytes);
        if (is_new_peak(bytes)) {
            peak_declare(host.ledger.view.header);
            int64_t after = atomic_load(&level->bytes);
            STORE(&level->peak, MIN(bytes, after));
        }
        lock_release(&level->lock);
    }
    uint32_t threads = LOAD(&host.threads.count);
    share->batch = LOAD(&level->peak) / BATCH_STEPS;
    if (threads > 1)
        share->batch = MAX(share->batch / threads, LEVEL_SHARED_BATCH);
}

int64_t level_now(void)
{
    int64_t bytes = LOAD(&host.level.bytes);
    for (struct thread *thread = ACQUIRE(&host.threads.all); thread != NULL; thread = thread->next)
        bytes += LOAD(&thread->share.change);
    return bytes;
}

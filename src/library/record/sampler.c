#include "library/record/sampler.h"

#include "common/base/sampling.h"
#include "library/host/identity.h"
#include "library/host/settings.h"
#include "library/record/address_filter.h"
#include "library/record/hook_guard.h"

THREAD_LOCAL struct sampler_local sampler_local;
WIPED_ON_FORK struct sampler_mode sampler_mode;

static _Atomic uint64_t next_seed; /* for the next thread that samples */

static bool records_heap(void)
{
    return settings->options.events & EVENTS_HEAP;
}

void sampler_init(void)
{
    uint64_t seed = settings->options.seed;
    STORE(&next_seed, seed != 0 ? hash_step(hash_word(LOAD(&next_seed)), seed) : os_random());
    address_filter_init();
    if (settings->options.sample == 0 && records_heap())
        sampler_mode.to_paused =
            (intptr_t)((uintptr_t)&host_header()->paused - (uintptr_t)&sampler_mode);
}

static void draw_countdown(void)
{
    if (sampler_local.seeded_in != host_incarnation()) {
        sampler_local.seeded_in = host_incarnation();
        sampler_local.random = hash_word(atomic_fetch_add(&next_seed, 1));
    }
    sampler_local.countdown = sampling_gap(&sampler_local.random, settings->options.sample);
}

bool sampler_confirm(size_t size)
{
    if (!hook_guard_is_started())
        return false;
    const struct ledger_header *header = host_header();
    if (header == NULL || !records_heap()) {
        sampler_local.countdown = UINT64_MAX;
        return false;
    }
    bool paused = ACQUIRE(&header->paused);
    if (settings->options.sample == 0) {
        /* Until now the filter was empty, which keeps `free` cheap in a dormant host. */
        if (!paused) {
            address_filter_hold_all();
            sampler_mode.exact = true;
        }
        return !paused;
    }
    /* A new thread's countdown ran out only because it had none. */
    bool had_none = sampler_local.seeded_in == 0;
    draw_countdown();
    if (had_none && !sampler_is_due(size))
        return false;
    if (had_none)
        draw_countdown();
    return !paused;
}

bool sampler_sees_allocation(void (*function)(void))
{
    uint64_t countdown = sampler_local.countdown;
    sampler_local.countdown = UINT64_MAX;
    function();
    bool seen = sampler_local.countdown != UINT64_MAX;
    sampler_local.countdown = countdown;
    return seen;
}

void sampler_before_fork(void)
{
    atomic_fetch_add(&next_seed, 1);
}

void sampler_after_fork_in_child(void)
{
    sampler_local = (struct sampler_local){0};
}

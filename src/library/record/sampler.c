#include "library/record/sampler.h"

#include "common/base/sampling.h"
#include "library/process/start.h"
#include "library/record/address_filter.h"

static void draw(void)
{
    if (local.seeded_in != host.life) {
        local.seeded_in = host.life;
        local.random = hash_word(atomic_fetch_add(&host.seed, 1));
    }
    local.countdown = sampling_gap(&local.random, host.options.sample);
}

/* Until then the filter is empty, which keeps `free` cheap in a dormant host. */
static void become_exact(void)
{
    filter_hold_all();
    gate.exact = true;
}

void sampler_init(void)
{
    STORE(&host.seed, os_random());
    filter_init();
    if (host.options.sample != 0 || !(host.options.events & EVENTS_HEAP))
        return;
    gate.to_paused = (intptr_t)((uintptr_t)&gate.header->paused - (uintptr_t)&gate.to_paused);
    if (!LOAD(&gate.header->paused))
        become_exact();
}

bool sampler_confirm(size_t size)
{
    if (local.pass != PASS_RECORDING) {
        uint32_t pass = local.pass;
        host_heed(PASS_RECORDING);
        start_once();
        host_heed(pass);
    }
    if (ACQUIRE(&gate.generation) == 0)
        return false;
    if (gate.header == NULL || !(host.options.events & EVENTS_HEAP)) {
        local.countdown = UINT64_MAX;
        return false;
    }
    bool paused = ACQUIRE(&gate.header->paused);
    if (host.options.sample == 0) {
        if (!paused)
            become_exact();
        return !paused;
    }
    /* A new thread's countdown ran out only because it had none. */
    bool had_none = local.seeded_in == 0;
    draw();
    if (had_none && !sampler_is_due(size))
        return false;
    if (had_none)
        draw();
    return !paused;
}

void sampler_after_fork(void)
{
    local.seeded_in = 0;
    local.countdown = 0;
}

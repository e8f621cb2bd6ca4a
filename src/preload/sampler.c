#include "preload/sampler.h"

#include "base/sampling.h"
#include "preload/start.h"

static void draw(void)
{
    if (local.seeded_in != host.life) {
        local.seeded_in = host.life;
        local.random = hash_word(atomic_fetch_add(&host.seed, 1));
    }
    local.countdown = sampling_gap(&local.random, host.options.sample);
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
    if (gate.header == NULL || !host.options.active) {
        local.countdown = UINT64_MAX;
        return false;
    }
    if (gate.exact)
        return true;
    /* A new thread's countdown ran out only because it had none. */
    bool had_none = local.seeded_in == 0;
    draw();
    if (!had_none)
        return true;
    if (!sampler_is_due(size))
        return false;
    draw();
    return true;
}

void sampler_after_fork(void)
{
    local.seeded_in = 0;
    local.countdown = 0;
}

#include "library/process/fork.h"

#include "common/base/os.h"
#include "library/link/allocator_stats.h"
#include "library/record/sampler.h"
#include "library/time/cpu_timers.h"
#include "library/unwind/stepper.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* The fork comes from a signal handler, and the child may return into the hook. */
static bool interrupts_hook(void)
{
    return local.pass == PASS_RECORDING;
}

static void before_fork(void)
{
    local.bequest = gate.header != NULL ? MAX(level_now(), 0) : -1;
    if (gate.header != NULL) {
        host.options.active = !LOAD(&gate.header->paused);
        statistics_before_fork(gate.header);
    }
    if (interrupts_hook())
        arena_keep_on_fork(&host.arena, true);
    stepper_before_fork();
    clocks_before_fork();
}

static void after_fork_in_parent(void)
{
    clocks_after_fork_in_parent();
    stepper_after_fork_in_parent();
    local.bequest = -1;
    if (interrupts_hook())
        arena_keep_on_fork(&host.arena, false);
}

static void after_fork_in_child(void)
{
    /* Emulators accept MADV_WIPEONFORK and ignore it. */
    if (LOAD(&gate.generation) != 0 && OS_CALL(getpid) != host.pid)
        memset(&gate, 0, sizeof gate);
    stepper_after_fork_in_child();
    sampler_after_fork();
    /* A handler may also have interrupted a hook's first look at the header, which takes no pass.
     */
    if (!interrupts_hook() && LOAD(&gate.generation) == 0)
        ledger_map_blank_header(&host.ledger);
    /* The child may lose the right to reach the dumper before it allocates. */
    if (interrupts_hook())
        ledger_map_blank(&host.ledger);
    else
        threads_enter(true);
    local.bequest = -1;
}

void forks_register(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

EXPORT pid_t _Fork(void)
{
    before_fork();
    pid_t child = NEXT(_Fork)();
    if (child == 0)
        after_fork_in_child();
    else
        after_fork_in_parent();
    return child;
}

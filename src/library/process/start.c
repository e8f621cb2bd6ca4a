#include "library/process/start.h"

#include "common/base/os.h"
#include "common/ledger/contexts.h"
#include "library/hooks/operators.h"
#include "library/libc/next_allocator.h"
#include "library/libc/symbol_versions.h"
#include "library/link/allocator_stats.h"
#include "library/link/dumper_spawn.h"
#include "library/link/ledger_setup.h"
#include "library/link/scan_info.h"
#include "library/process/exit.h"
#include "library/process/fork.h"
#include "library/record/record.h"
#include "library/record/settings.h"
#include "library/record/warn.h"
#include "library/time/engine.h"
#include "library/unwind/stepper.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

static void on_signal(int number)
{
    (void)number;
    struct ledger_header *header = gate.header;
    if (header == NULL || ending_warn_if_dumper_died(header))
        return;
    atomic_fetch_add(&header->signals, 1);
    ledger_wake_dumper(header);
    warn_for_dumper(header);
}

static void catch_signal(int number)
{
    struct sigaction action;
    if (number == 0 || sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
        return;
    /* Go's runtime insists on SA_ONSTACK. */
    action = (struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigaction(number, &action, NULL);
}

/* Returns whether it is to be profiled, and can be. */
static bool begin_program(void)
{
    const char *old_glibc = glibc_connect();
    long wiping = OS_CALL(madvise, &gate, sizeof gate, MADV_WIPEONFORK);
    /* No other thread can exist yet, as starting one allocates. */
    bounds_note_main_thread();
    warn_init();
    settings_read();
    if (!settings_select_host())
        return false;
    if (old_glibc != NULL)
        WARN_ONCE(WARNING_SETUP, host.name,
                  " is not profiled: heapledger needs glibc 2.35 or later, and this is ",
                  old_glibc);
    else if (wiping < 0)
        WARN_ONCE(WARNING_SETUP, host.name,
                  " is not profiled: heapledger needs Linux 4.14 or later, and MADV_WIPEONFORK "
                  "fails here: ",
                  os_error_text(wiping));
    else
        spawn_find_command();
    return old_glibc == NULL && wiping == 0;
}

static void leave_parent_behind(void)
{
    /* The ledger's mappings are not inherited. */
    memset(&host.ledger, 0, sizeof host.ledger);
    memset(&host.threads, 0, sizeof host.threads);
    memset(&host.regions, 0, sizeof host.regions);
    memset(&host.level, 0, sizeof host.level);
    STORE(&host.pools, NULL);
    arena_unmap(&host.arena);
    stepper_after_fork_in_child();
}

static void start(void)
{
    int saved = errno;
    uint32_t forked_from = host.pid;
    bool was_profiled = host.ledger.view.header != NULL;
    host.pid = (uint32_t)OS_CALL(getpid);
    bool first = host.life++ == 0;
    if (!first)
        leave_parent_behind();
    if ((first ? begin_program() : was_profiled && settings_select_host()) &&
        opening_ledger(forked_from)) {
        gate.header = host.ledger.view.header;
        statistics_init(gate.header);
        sampler_init();
        scanning_init(gate.header);
        engines_start();
        if (first)
            extended_hook();
    }
    /* Also where set-up failed: the signal would kill a host that its user thinks is profiled. */
    if (first && settings_select_host())
        catch_signal((int)host.options.signal);
    host_next_generation();
    errno = saved;
}

uint32_t start_once(void)
{
    if (ACQUIRE(&gate.generation) == 0) {
        uint64_t mask = os_block_signals();
        lock_take(&gate.start, LOCK_START);
        if (LOAD(&gate.generation) == 0)
            start();
        lock_release(&gate.start);
        os_restore_signals(mask);
    }
    return ACQUIRE(&gate.generation);
}

static void add_modules(void)
{
    uint32_t pass = local.pass;
    host_heed(PASS_RECORDING);
    for (struct link_map *map = image_of_program(); map != NULL; map = map->l_next)
        if (map->l_ld != _DYNAMIC)
            modules_add(&host.unwinder.modules, map);
    host_heed(pass);
}

/* A malloc that comes before ours is harmless only if it calls ours. */
static void warn_if_hidden(void)
{
    struct link_map *first = image_defining(image_of_program(), "malloc");
    if (first == image_of_self())
        return;
    void *(*allocate)(size_t) = (void *(*)(size_t))image_function(first, "malloc");
    void (*release)(void *) = (void (*)(void *))image_function(first, "free");
    /* Our hook counts down, by what it is asked for. */
    uint64_t countdown = local.countdown;
    local.countdown = UINT64_MAX;
    if (release != NULL)
        release(allocate(1));
    bool reached = local.countdown != UINT64_MAX;
    local.countdown = countdown;
    if (reached)
        return;

    static char warning[384];
    struct text text = TEXT_IN(warning);
    if (first == image_of_program())
        TEXT_JOIN(&text, "the allocator is linked statically into ", host.name,
                  ", so its allocations are not seen; link it dynamically, or build without it");
    else
        TEXT_JOIN(&text, text_base_name(first->l_name),
                  " is loaded ahead of heapledger, so its "
                  "allocations are not seen; put libheapledger.so first in LD_PRELOAD");
    gate.header->allocator = contexts_text(&host.ledger, allocator_name(first));
    warn_of_blindness(warning);
}

/* What is not safe inside an allocation, or before the C library is ready. */
__attribute__((constructor)) static void complete_start(void)
{
    int saved = errno;
    struct thread *thread = threads_enter(true);
    if (thread != NULL) {
        add_modules();
        uint32_t pass = host_ignore();
        warn_if_hidden();
        const char *fault = stepper_load();
        if (fault != NULL)
            WARN_ONCE(WARNING_UNWINDER, fault, "; profiling will be much slower");
        forks_register();
        /* glibc may start a new table of exit handlers, which leads to the host's older ones. */
        scanning_adopt_blocks(ending_register);
        engines_hook();
        engines_start();
        host_heed(pass);
        host_next_generation();
    }
    if (host.tree.folder[0] != '\0')
        tree_export(&host.tree);
    errno = saved;
}

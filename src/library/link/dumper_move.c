#include "library/link/dumper_move.h"

#include "common/protocol/handover.h"
#include "library/host/identity.h"
#include "library/host/ledger.h"
#include "library/host/process_stat.h"
#include "library/host/settings.h"
#include "library/libc/environment.h"
#include "library/link/dumper_spawn.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define WAIT_FOR_SETSID (2 * SECOND)
#define WAIT_FOR_PARENT SECOND
#define WAIT_FOR_MOVE (5 * SECOND)

/* A program shares this with its forked descendants. */
static struct move_state {
    _Atomic uint32_t holder;  /* the process that the dumper was last moved to, or the program */
    _Atomic uint32_t leaving; /* a holder that is exiting */
    _Atomic bool is_moving;
} * shared;

static uint64_t deadline;
static _Atomic bool expects_second_fork;
static WIPED_ON_FORK long hidden_child;

void dumper_move_init(void)
{
    /* The first process may be a script that runs the daemon. */
    uint64_t root = settings_tree()->root;
    const char *first = environment_value("SYSTEMD_EXEC_PID=");
    if (first == NULL || strcmp(first, TEXT_DECIMAL(root)) != 0 ||
        environment_value("PIDFILE=") != NULL || environment_value("NOTIFY_SOCKET=") != NULL ||
        (host_pid() != root && (uint64_t)OS_CALL(getppid) != root))
        return;
    long page =
        OS_CALL(mmap, 0, OS_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page < 0)
        return;
    shared = (struct move_state *)page;
    STORE(&shared->holder, host_pid());
    deadline = os_now(CLOCK_MONOTONIC) + HANDOVER_MOVE_TIME;
}

static bool is_starting(void)
{
    return shared != NULL && os_now(CLOCK_MONOTONIC) < deadline && host_header() != NULL &&
           host_is_caller();
}

static void move_here(void)
{
    int ends[2];
    if (OS_CALL(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    OS_CALL(write, ends[0], &settings_tree()->socket, sizeof settings_tree()->socket);
    hidden_child = dumper_spawn_keeper(ends[1]);
    OS_CALL(close, ends[1]);
    struct timespec left = os_timespec(WAIT_FOR_MOVE);
    if (hidden_child > 0 &&
        OS_CALL(ppoll, (&(struct pollfd){ends[0], POLLIN, 0}), 1, &left, NULL, 0) > 0 &&
        OS_CALL(read, ends[0], &(char){0}, 1) != 1) {
        OS_CALL(wait4, hidden_child, NULL, __WCLONE, NULL);
        hidden_child = 0;
    }
    OS_CALL(close, ends[0]);
}

static bool take_over_from_parent(void)
{
    uint32_t parent = (uint32_t)OS_CALL(getppid);
    if (LOAD(&shared->holder) != parent || atomic_exchange(&shared->is_moving, true))
        return false;
    uint64_t mask = os_block_signals();
    move_here();
    atomic_store(&shared->holder, host_pid());
    atomic_store(&shared->is_moving, false);
    os_restore_signals(mask);
    return true;
}

void dumper_move_after_setsid(void)
{
    if (is_starting())
        STORE(&expects_second_fork, take_over_from_parent());
}

void dumper_move_after_fork_in_parent(void)
{
    STORE_IF_CHANGED(&expects_second_fork, false);
}

/* A parent that means to exit does so before it sleeps. One that sleeps first has forked a worker.
 */
void dumper_move_after_fork_in_child(void)
{
    bool is_expected = LOAD(&expects_second_fork);
    STORE_IF_CHANGED(&expects_second_fork, false);
    if (!is_expected || !is_starting())
        return;
    uint32_t parent = (uint32_t)OS_CALL(getppid);
    for (uint64_t end = os_now(CLOCK_MONOTONIC) + WAIT_FOR_PARENT;
         atomic_load(&shared->leaving) != parent && os_now(CLOCK_MONOTONIC) < end;
         os_sleep(MILLISECOND)) {
        char state = process_stat_state(parent, NULL);
        if (state != 'R' && state != 'D')
            break;
    }
    if (atomic_load(&shared->leaving) == parent)
        take_over_from_parent();
}

/* Hidden children do not count. */
static bool has_children(void)
{
    siginfo_t event;
    return OS_CALL(waitid, P_ALL, 0, &event, WEXITED | WNOHANG | WNOWAIT, NULL) == 0;
}

void dumper_move_before_exit(void)
{
    if (!is_starting() || LOAD(&shared->holder) != host_pid() || !has_children())
        return;
    atomic_store(&shared->leaving, host_pid());
    uint64_t start = os_now(CLOCK_MONOTONIC);
    while (atomic_load(&shared->holder) == host_pid() &&
           os_now(CLOCK_MONOTONIC) - start <
               (LOAD(&shared->is_moving) ? WAIT_FOR_MOVE : WAIT_FOR_SETSID))
        os_sleep(MILLISECOND);
    /* Once it has lost the dumper it ends, but might be slow enough to count as an orphan. */
    while (hidden_child > 0 && LOAD(&shared->holder) != host_pid() &&
           OS_CALL(wait4, hidden_child, NULL, __WCLONE | WNOHANG, NULL) == 0 &&
           os_now(CLOCK_MONOTONIC) - start < WAIT_FOR_SETSID)
        os_sleep(MILLISECOND);
}

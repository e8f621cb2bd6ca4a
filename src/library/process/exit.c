#include "library/process/exit.h"

#include "common/base/os.h"
#include "library/link/allocator_stats.h"
#include "library/link/handover.h"
#include "library/link/scan_info.h"
#include "library/process/parking.h"
#include "library/record/host.h"
#include "library/record/warn.h"
#include "library/time/cpu_timers.h"
#include "library/time/engine.h"

#include <linux/futex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __cxa_atexit(void (*function)(void *), void *argument, void *module);
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __cxa_at_quick_exit(void (*function)(void *), void *module);

#define LONGEST_SILENCE (5 * SECOND)
#define LONGEST_WAIT (120 * SECOND)
#define IMPATIENCE (1U << (SIGINT - 1) | 1U << (SIGTERM - 1))

/* NULL in a vfork child too, which runs in its parent's memory. */
static struct ledger_header *own_header(void)
{
    return gate.header != NULL && OS_CALL(getpid) == host.pid ? gate.header : NULL;
}

bool ending_warn_if_dumper_died(struct ledger_header *header)
{
    bool died = ACQUIRE(&header->dumper) & FUTEX_OWNER_DIED;
    if (died)
        WARN_ONCE(WARNING_DUMPER, "the dumper process has died or failed, so no more profiles of ",
                  host.name, " will be written",
                  host.ledger.is_file ? "; once it has ended, run heapledger recover" : "");
    return died;
}

static uint64_t pending_signals(void)
{
    uint64_t pending = 0;
    OS_CALL(rt_sigpending, &pending, sizeof pending);
    return pending;
}

static void wait_for_dumper(struct ledger_header *header)
{
    uint64_t start = os_now(CLOCK_MONOTONIC);
    uint64_t heard = start;
    uint32_t heartbeat = LOAD(&header->heartbeat);
    for (uint64_t now = start; now - heard < LONGEST_SILENCE && now - start < LONGEST_WAIT;) {
        /* The kernel wakes us at the dumper's death only if this bit is set. */
        uint32_t word = atomic_fetch_or(&header->dumper, FUTEX_WAITERS) | FUTEX_WAITERS;
        if ((word & FUTEX_TID_MASK) == DUMPER_FINISHED || ending_warn_if_dumper_died(header))
            return;
        os_wait(&header->dumper, word, SECOND / 2);
        now = os_now(CLOCK_MONOTONIC);
        /* The dumper will finish the profile without us. */
        if (now - start >= SECOND / 2 && (pending_signals() & IMPATIENCE))
            return;
        /* One that died before it took our ledger could not mark it. */
        word = DUMPER_EXPECTED | FUTEX_WAITERS;
        if (now - start >= SECOND / 2 && LOAD(&header->dumper) == word &&
            handover_finds_no_dumper(&host.tree))
            atomic_compare_exchange_strong(&header->dumper, &word, FUTEX_OWNER_DIED);
        if (LOAD(&header->heartbeat) != heartbeat)
            heard = now;
        heartbeat = LOAD(&header->heartbeat);
    }
    WARN_ONCE(WARNING_DUMPER, "the dumper process does not answer, so the final profile of ",
              host.name, " will be late or missing");
}

static void finish(bool asks_allocator)
{
    struct ledger_header *header = own_header();
    if (header == NULL)
        return;
    /* Without us, the process would be gone before any signal that comes during the wait. */
    uint64_t mask = os_block_signals();
    statistics_before_end(header);
    engines_stop();
    parking_begin();
    if (asks_allocator)
        statistics_before_exit(header);
    scanning_before_exit(header);
    RELEASE(&header->state, HOST_EXITING);
    ledger_wake_dumper(header);
    wait_for_dumper(header);
    warn_for_dumper(header);
    parking_end();
    os_restore_signals(mask | pending_signals() | (uint64_t)1 << (PARKING_SIGNAL - 1));
}

/* fcloseall is the flush that exit would do next. It may block, so it needs the host's signals and
 * threads as they are. */
static void flush_and_finish(void *unused)
{
    (void)unused;
    if (own_header() != NULL)
        fcloseall();
    finish(true);
}

static void finish_quickly(void *unused)
{
    (void)unused;
    finish(false);
}

void ending_register(void)
{
    /* Registered before main and for no module, this runs after every destructor. */
    __cxa_atexit(flush_and_finish, NULL, NULL);
    __cxa_at_quick_exit(finish_quickly, NULL);
}

static _Noreturn void exit_now(int status)
{
    finish(false);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _exit(int status)
{
    exit_now(status);
}

EXPORT void _Exit(int status)
{
    exit_now(status);
}

static void change_state(uint32_t from, uint32_t to)
{
    struct ledger_header *header = own_header();
    if (header != NULL)
        atomic_compare_exchange_strong(&header->state, &from, to);
    clocks_hold(to == HOST_EXECUTING);
}

static int exec_failed(int result)
{
    change_state(HOST_EXECUTING, HOST_RUNNING);
    return result;
}

#define EXECUTE(function, ...)                                                                     \
    (change_state(HOST_RUNNING, HOST_EXECUTING), exec_failed(NEXT(function)(__VA_ARGS__)))

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return EXECUTE(execve, path, arguments, environment);
}

EXPORT int execveat(int folder, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    return EXECUTE(execveat, folder, path, arguments, environment, flags);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return EXECUTE(fexecve, fd, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return EXECUTE(execv, path, arguments);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return EXECUTE(execvp, file, arguments);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return EXECUTE(execvpe, file, arguments, environment);
}

enum list_form { LIST_PLAIN, LIST_SEARCH, LIST_ENVIRONMENT };

static int execute_list(enum list_form form, const char *path, const char *first, va_list *rest)
{
    va_list counting;
    va_copy(counting, *rest);
    size_t count = 0;
    for (const char *argument = first; argument != NULL; argument = va_arg(counting, char *))
        count++;
    va_end(counting);

    char **arguments = __builtin_alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)(uintptr_t)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(*rest, char *);
    if (form == LIST_ENVIRONMENT)
        return EXECUTE(execve, path, arguments, va_arg(*rest, char **));
    return form == LIST_SEARCH ? EXECUTE(execvp, path, arguments) : EXECUTE(execv, path, arguments);
}

#define LIST_FUNCTION(name, form)                                                                  \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = execute_list(form, path, first, &rest);                                       \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_FUNCTION(execl, LIST_PLAIN)
LIST_FUNCTION(execlp, LIST_SEARCH)
LIST_FUNCTION(execle, LIST_ENVIRONMENT)

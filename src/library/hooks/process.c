/* The hooks of calls that act on the whole process: _exit, _Fork, the exec family and mlockall. */
#include "library/hooks/list.h"
#include "library/host/identity.h"
#include "library/host/ledger.h"
#include "library/process/exit.h"
#include "library/process/fork.h"
#include "library/time/cpu_timers.h"
#include "library/time/time_queue.h"

#include <stdarg.h>

void _exit(int status)
{
    exit_immediately();
    REAL(_exit)(status);
    __builtin_unreachable();
}

void _Exit(int status) __attribute__((alias("_exit")));

/* Unlike fork, it runs no handlers of pthread_atfork. */
pid_t _Fork(void)
{
    fork_prepare();
    pid_t child = REAL(_Fork)();
    if (child == 0)
        fork_resume_child();
    else
        fork_resume_parent();
    return child;
}

int hook_mlockall(int flags)
{
    int result = real.mlockall(flags);
    if (time_queue_exists()) {
        time_queue_unlock_memory();
        cpu_timers_unlock_memory();
    }
    return result;
}

/* An exec releases the ledger as a death would, so the state tells the dumper which it was. */
static void change_state(uint32_t from, uint32_t to)
{
    if (host_header() != NULL && host_is_caller())
        atomic_compare_exchange_strong(&host_header()->state, &from, to);
    cpu_timers_suspend(to == HOST_EXECUTING);
}

static int exec_failed(int result)
{
    change_state(HOST_EXECUTING, HOST_RUNNING);
    return result;
}

#define EXECUTE(function, ...)                                                                     \
    (change_state(HOST_RUNNING, HOST_EXECUTING), exec_failed(REAL(function)(__VA_ARGS__)))

#define ARRAY_FUNCTION(name, parameters, ...)                                                      \
    int name parameters                                                                            \
    {                                                                                              \
        return EXECUTE(name, __VA_ARGS__);                                                         \
    }

ARRAY_FUNCTION(execv, (const char *path, char *const argv[]), path, argv)
ARRAY_FUNCTION(execvp, (const char *file, char *const argv[]), file, argv)
ARRAY_FUNCTION(execve, (const char *path, char *const argv[], char *const envp[]), path, argv, envp)
ARRAY_FUNCTION(execvpe, (const char *file, char *const argv[], char *const envp[]), file, argv,
               envp)
ARRAY_FUNCTION(fexecve, (int fd, char *const argv[], char *const envp[]), fd, argv, envp)
ARRAY_FUNCTION(execveat,
               (int fd, const char *path, char *const argv[], char *const envp[], int flags), fd,
               path, argv, envp, flags)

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
    int name(const char *path, const char *first, ...)                                             \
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

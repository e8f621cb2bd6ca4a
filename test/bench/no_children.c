/* Preloaded into a dumper under valgrind, which cannot run /proc/self/exe, and loses the counts of
 * a worker that is killed. A dumper that cannot start a process does its symbol workers' job. */
#include <errno.h>
#include <spawn.h>
#include <unistd.h>

pid_t fork(void)
{
    errno = EAGAIN;
    return -1;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[],
                char *const environment[])
{
    (void)pid, (void)path, (void)actions, (void)attributes, (void)arguments, (void)environment;
    return EAGAIN;
}

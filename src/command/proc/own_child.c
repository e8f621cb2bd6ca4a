#include "command/proc/own_child.h"

#include "command/proc/process.h"
#include "command/util/file.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>

pid_t own_child_start(const char *const *arguments, char *const *environment,
                      const struct passed_descriptor *passed, size_t count)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int last = STDERR_FILENO;
    int error = 0;
    for (size_t i = 0; i < count && error == 0; i++) {
        error = posix_spawn_file_actions_adddup2(&actions, passed[i].ours, passed[i].theirs);
        last = MAX(last, passed[i].theirs);
    }
    if (error == 0)
        error = posix_spawn_file_actions_addclosefrom_np(&actions, last + 1);
    pid_t pid = 0;
    if (error == 0)
        error = posix_spawn(&pid, PROCESS_OWN_PROGRAM, &actions, NULL, (char *const *)arguments,
                            environment);
    posix_spawn_file_actions_destroy(&actions);
    return error == 0 ? pid : -error;
}

void own_child_yield_to_hosts(void)
{
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    file_write_all(score, "1000", strlen("1000"));
}

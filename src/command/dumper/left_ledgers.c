#include "command/dumper/left_ledgers.h"

#include "command/dumper/ledger_file.h"
#include "command/proc/process.h"
#include "command/util/file.h"
#include "command/util/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

bool left_ledgers_visit(const char *folder,
                        bool (*visit)(const char *folder, const char *path, int fd))
{
    DIR *entries = opendir(folder);
    bool found = false;
    bool goes_on = entries != NULL;
    for (struct dirent *entry; goes_on && (entry = readdir(entries)) != NULL;) {
        if (!ledger_file_has_automatic_name(entry->d_name))
            continue;
        AUTO_FREE char *path = memory_format("%s/%s", folder, entry->d_name);
        AUTO_CLOSE int fd = file_open_regular(path);
        struct stat file;
        if (fd < 0 || fstat(fd, &file) != 0 || file.st_uid != geteuid() ||
            ledger_file_host_lives(fd))
            continue;
        found = true;
        goes_on = visit(folder, path, fd);
    }
    if (entries != NULL)
        closedir(entries);
    return found;
}

static bool stop(const char *folder, const char *path, int fd)
{
    (void)folder, (void)path, (void)fd;
    return false;
}

bool left_ledgers_exist(const char *folder)
{
    return left_ledgers_visit(folder, stop);
}

static void *run_child(void *folder)
{
    const char *arguments[] = {"heapledger", LEFT_LEDGERS_COMMAND, folder, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t child;
    if (left_ledgers_exist(folder) &&
        posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1) == 0 &&
        posix_spawn(&child, PROCESS_OWN_PROGRAM, &actions, NULL, (char **)arguments, environ) == 0)
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);
    return NULL;
}

void left_ledgers_start_recovery(const char *folder)
{
    static _Atomic bool started;
    if (!atomic_exchange(&started, true))
        threads_detach(run_child, (void *)folder);
}

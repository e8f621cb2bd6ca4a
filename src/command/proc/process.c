#include "command/proc/process.h"

#include "common/base/os.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATH_SIZE = 96, FIELDS_TO_START_TIME = 17 };

bool process_read(pid_t pid, struct process *process)
{
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d", pid);
    struct stat folder;
    if (stat(text, &folder) != 0)
        return false;
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *file = fopen(text, "re");
    if (file == NULL)
        return false;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    char *name = strchr(text, '(');
    char *at = strrchr(text, ')');
    if (name == NULL || at == NULL || strlen(at) < strlen(") R 0"))
        return false;
    *process = (struct process){.pid = pid, .owner = folder.st_uid, .state = at[2]};
    snprintf(process->name, sizeof process->name, "%.*s", (int)(at - name - 1), name + 1);
    process->parent = (pid_t)strtol(at + 3, &at, 10);
    for (int i = 0; i < FIELDS_TO_START_TIME; i++)
        strtoll(at, &at, 10);
    uint64_t started = strtoull(at, NULL, 10) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t now = os_now(CLOCK_BOOTTIME);
    process->age = now - MIN(now, started);
    return true;
}

bool process_parse_id(const char *text, pid_t *pid)
{
    size_t length = strspn(text, "0123456789");
    *pid = length < strlen("2147483647") ? (pid_t)strtol(text, NULL, 10) : 0;
    return text[length] == '\0' && *pid > 0;
}

static int in_order(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static pid_list ids_in(const char *folder)
{
    pid_list ids = {0};
    DIR *listing = opendir(folder);
    if (listing == NULL)
        return ids;
    pid_t id;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        if (process_parse_id(entry->d_name, &id))
            *VECTOR_ADD(&ids) = id;
    closedir(listing);
    if (ids.count > 1)
        qsort(ids.at, ids.count, sizeof id, in_order);
    return ids;
}

pid_list process_all(void)
{
    return ids_in("/proc");
}

pid_list process_threads(pid_t pid)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return ids_in(path);
}

FILE *process_open(pid_t pid, const char *name)
{
    struct process process;
    pid_t thread = pid;
    if (process_read(pid, &process) && process.state == 'Z') {
        pid_list threads = process_threads(pid);
        for (size_t i = 0; i < threads.count && thread == pid; i++)
            thread = threads.at[i];
        free(threads.at);
    }
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/%s", thread, name);
    return fopen(path, "re");
}

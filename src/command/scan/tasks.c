#include "command/scan/tasks.h"

#include "common/base/text.h"

#include <string.h>

struct task_status tasks_status(pid_t pid, pid_t id)
{
    struct task_status status = {.own_id = id};
    char *path = memory_format("/proc/%d/task/%d/status", pid, id);
    FILE *file = fopen(path, "re");
    free(path);
    if (file == NULL)
        return status;
    bool is_worker = false;
    for (char line[256]; fgets(line, sizeof line, file) != NULL;) {
        const char *last = strrchr(line, '\t');
        if (last == NULL)
            continue;
        is_worker |=
            text_starts_with(line, "Name:\tiou-wrk-") || text_starts_with(line, "Name:\tiou-sqp-");
        if (text_starts_with(line, "State:"))
            status.runs_code = !is_worker && last[1] != 'Z' && last[1] != 'X';
        else if (text_starts_with(line, "TracerPid:"))
            status.tracer = (pid_t)strtol(last, NULL, 10);
        else if (text_starts_with(line, "NSpid:"))
            status.own_id = (pid_t)strtol(last, NULL, 10);
    }
    fclose(file);
    return status;
}

bool tasks_include(const task_list *tasks, pid_t id)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (tasks->at[i].id == id)
            return true;
    return false;
}

void tasks_free(task_list *tasks)
{
    for (size_t i = 0; i < tasks->count; i++)
        free(tasks->at[i].vectors);
    free(tasks->at);
    *tasks = (task_list){0};
}

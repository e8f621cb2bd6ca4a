#include "command/time/thread_state.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_SIZE = 256, ATTEMPTS = 3 };

struct task_folder {
    pid_t pid;
    pid_t thread;
};

static bool read_text(struct task_folder task, const char *name, char text[TEXT_SIZE])
{
    snprintf(text, TEXT_SIZE, "/proc/%d/task/%d/%s", task.pid, task.thread, name);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd >= 0 ? read(fd, text, TEXT_SIZE - 1) : 0;
    text[MAX(size, 0)] = '\0';
    if (fd >= 0)
        close(fd);
    return size > 0;
}

/* 0 where the kernel does not count. */
static uint64_t read_progress(struct task_folder task)
{
    char text[TEXT_SIZE];
    return read_text(task, "schedstat", text) && text[0] != '0' ? hash_bytes(text, strlen(text))
                                                                : 0;
}

static enum glance_state read_state(struct task_folder task, char name[QUEUE_NAME_SIZE])
{
    char text[TEXT_SIZE];
    read_text(task, "stat", text);
    const char *start = strchr(text, '(');
    const char *end = strrchr(text, ')');
    if (start == NULL || end == NULL || end[1] == '\0' || strchr("ZX", end[2]) != NULL)
        return GLANCE_GONE;
    snprintf(name, QUEUE_NAME_SIZE, "%.*s", (int)(end - start - 1), start + 1);
    return end[2] == 'R' ? GLANCE_RUNNING : GLANCE_ASLEEP;
}

/* The line ends with the stack pointer and the program counter. It starts with -1 for a thread that
 * is in no system call. */
static struct walk_result walk_from(struct walker *walker, pid_t thread, const char *call)
{
    struct walk_registers registers = {.known = 1U << CPU_SP | 1U << CPU_PC};
    for (const char *at = call; (at = strchr(at, ' ')) != NULL; at++) {
        registers.values[CPU_SP] = registers.values[CPU_PC];
        registers.values[CPU_PC] = strtoull(at, NULL, 16);
    }
    return walk(walker, registers, (struct walk_stack){.thread = thread}, call[0] != '-');
}

void glance_again(struct glance *glance, struct walker *walker, pid_t pid, pid_t thread)
{
    struct task_folder task = {pid, thread};
    uint64_t progress = read_progress(task);
    glance->is_new = false;
    /* One that has woken and waits for a CPU passes for asleep, unless it is looked at. */
    bool slept = glance->state == GLANCE_ASLEEP && progress != 0 && progress == glance->progress;
    glance->progress = progress;
    char call[TEXT_SIZE];
    bool may_read = read_text(task, "syscall", call);
    if (slept && may_read && call[0] != 'r')
        return;
    glance->state = read_state(task, glance->name);
    glance->is_new = !slept;
    glance->stack = (struct walk_result){ROOT_UNKNOWN, ROOT_UNKNOWN};
    if (glance->state == GLANCE_GONE || !may_read)
        return;
    /* A stack counts only if the thread has stood still while it was read. */
    glance->state = GLANCE_RUNNING;
    for (int i = 0; i < ATTEMPTS && call[0] != 'r' && call[0] != '\0'; i++) {
        char before[TEXT_SIZE];
        memcpy(before, call, sizeof before);
        glance->stack = walk_from(walker, thread, call);
        if (read_text(task, "syscall", call) && strcmp(before, call) == 0) {
            glance->state = GLANCE_ASLEEP;
            return;
        }
    }
}

/* A host's threads, as the kernel shows them. */
#pragma once

#include "command/proc/process.h"
#include "common/ledger/scan_info.h"

/* A thread that stands still. */
struct task {
    pid_t id; /* in our PID namespace */
    struct ledger_thread state;
    uint64_t *vectors; /* a copy of the vector registers, or NULL */
};

typedef VECTOR(struct task) task_list;

struct task_status {
    bool runs_code; /* false once it has ended, and for the kernel's workers */
    pid_t own_id;   /* in its PID namespace */
    pid_t tracer;
};

struct task_status tasks_status(pid_t pid, pid_t id);

bool tasks_include(const task_list *tasks, pid_t id);

void tasks_free(task_list *tasks);

/* What /proc tells of other processes. */
#pragma once

#include "command/util/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct process {
    pid_t pid;
    pid_t parent;
    uid_t owner;
    char state;   /* as in ps */
    uint64_t age; /* nanoseconds */
    char name[64];
};

/* False if there is no such process. */
bool process_read(pid_t pid, struct process *process);

typedef VECTOR(pid_t) pid_list;

/* In order. The caller frees them. */
pid_list process_all(void);
pid_list process_threads(pid_t pid);

/* Opens /proc/PID/NAME to read; or NULL, with errno. A main thread that has ended shows no memory,
 * so another thread's file stands in. */
FILE *process_open(pid_t pid, const char *name);

/* Reads a process id as people type it. */
bool process_parse_id(const char *text, pid_t *pid);

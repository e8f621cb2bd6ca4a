/* Runs a program as if we were not in between: its signals are passed on, and its end is ours. */
#pragma once

#include "common/protocol/tree.h"

struct child {
    pid_t pid;
    int status;        /* as from wait */
    bool keeps_output; /* we will write to standard output too */
};

/* The program becomes the root of `tree`. Returns 0, or a negative error if it could not be run. */
int child_run(struct child *child, char **command, struct tree *tree, int dump_signal);

/* Returns the child's exit status, or dies of its signal. */
int child_mirror_end(const struct child *child);

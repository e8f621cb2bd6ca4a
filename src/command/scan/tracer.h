/* Holds a host's threads still with ptrace.
 *
 * The tracer is a thread of its own. Its end is the only way to let go of a thread that has not
 * stopped yet, and the kernel does the same if the dumper dies. */
#pragma once

#include "command/scan/tasks.h"

struct tracer;

/* Stops every thread that is not in `tasks`, and adds it. Returns NULL if it cannot, with none of
 * them held, and then says why in `*refusal`, which the caller frees. */
struct tracer *tracer_hold(pid_t pid, task_list *tasks, char **refusal);

/* Lets the threads go on, with the signals that they were about to get. Frees the tracer. */
void tracer_release(struct tracer *tracer);

/* What `run` and `check` share: a flag for each option, and the start of a profiled program. */
#pragma once

#include "command/cli/flags.h"
#include "command/cli/outcome.h"

enum { LAUNCH_OWN_FLAG = 256, LAUNCH_MOST_FLAGS = 64, LAUNCH_NAME_SIZE = 64 };

struct launch {
    const char *letters; /* for getopt; a command may replace them */
    struct options options;
    const char *allocator;
    struct tree tree;
    struct child child;
    struct outcome outcome;
    char names[LAUNCH_MOST_FLAGS][LAUNCH_NAME_SIZE];
    struct option flags[LAUNCH_MOST_FLAGS];
};

/* `own` are the command's further flags, up to a zeroed one, with values from LAUNCH_OWN_FLAG. */
void launch_init(struct launch *launch, const struct option *own);

/* As flags_next, but it takes the options itself. At the end it checks the variables, and that
 * there is a program. */
int launch_next_flag(struct launch *launch, int argc, char **argv);

/* Sets an option and its variable. Returns false after a complaint. */
bool launch_set(struct launch *launch, const struct option_spec *spec, const char *value);

void launch_print_options(const struct launch *launch);

/* Returns 0 once the program has ended, or else an exit status after a complaint. */
int launch_run(struct launch *launch, char **command);

/* What `run` and `check` share: a flag for each of the library's options, and the start of a
 * profiled program. Bad usage makes these exit, as in flags.h. */
#pragma once

#include "command/cli/child.h"
#include "command/cli/flags.h"
#include "command/source/run_profiles.h"

/* It starts zeroed. */
struct launch {
    VECTOR(struct option) flags; /* starts with one for each of OPTION_SPECS, in that order */
    struct options options;
    const char *allocator;
    struct tree tree;
    struct child child;
    struct run_profiles profiles;
};

/* `own` is the command's own table of flags. */
void launch_init(struct launch *launch, const struct option *own);

/* As flags_next, but it returns only the command's own flags. At the end it checks the options'
 * variables, and that a program follows. */
int launch_next_flag(struct launch *launch, int argc, char **argv, const char *letters,
                     const char *help);

/* Sets an option, and its variable for the program. */
void launch_set(struct launch *launch, const struct option_spec *spec, const char *value);

void launch_print_options(const struct launch *launch);

/* Returns 0 once the program has ended. If it cannot be run, returns the status a shell would. */
int launch_run(struct launch *launch, char **command);

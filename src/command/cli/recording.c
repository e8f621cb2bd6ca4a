/* The commands start, stop and resume. */
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/control/finder.h"
#include "command/util/terminal.h"

static int send_verb(int argc, char **argv, enum control_verb verb, const char *summary)
{
    static const struct option flags[] = {{"tree", no_argument, NULL, FLAGS_FIRST_LONG},
                                          FLAGS_HELP_AND_END};
    char *help = memory_format("Usage: heapledger %s [--tree] PID\n\n%s\n\n"
                               "Options:\n  --tree  Also the processes that it has started.\n\n"
                               "Example:\n  heapledger %s 4242\n",
                               argv[0], summary, argv[0]);
    bool whole_tree = false;
    while (flags_next(argc, argv, ":h", flags, help) != FLAGS_END)
        whole_tree = true;
    remote_list remotes = {0};
    int status = terminal_fail(finder_find(flags_process(argc, argv), whole_tree, &remotes));
    for (size_t i = 0; i < remotes.count; i++)
        status |= terminal_fail(
            finder_ignore_if_ended(&remotes, i, remote_ask(&remotes.at[i], verb, NULL, NULL)));
    return status;
}

int command_start(int argc, char **argv)
{
    return send_verb(
        argc, argv, CONTROL_START,
        "Clears a process's figures, and records from now on. Earlier blocks are left out.");
}

int command_stop(int argc, char **argv)
{
    return send_verb(
        argc, argv, CONTROL_STOP,
        "Pauses recording. The figures stay, and recorded blocks still go when they are freed.");
}

int command_resume(int argc, char **argv)
{
    return send_verb(argc, argv, CONTROL_RESUME,
                     "Goes on recording, without clearing the figures.");
}

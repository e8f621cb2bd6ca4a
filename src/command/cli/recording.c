/* The commands start, stop and resume. */
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/control/finder.h"
#include "command/util/terminal.h"

static int control(int argc, char **argv, enum control_verb verb, const char *job)
{
    static const struct option flags[] = {
        {"tree", no_argument, NULL, 't'}, {"help", no_argument, NULL, FLAGS_HELP}, {0}};
    bool whole_tree = false;
    for (int flag; (flag = flags_next(argc, argv, ":h", flags)) != FLAGS_END; whole_tree = true) {
        if (flag == FLAGS_BAD)
            return STATUS_BAD_INPUT;
        if (flag == FLAGS_HELP)
            return printf("Usage: heapledger %s [--tree] PID\n\n%s\n\nOptions:\n  --tree  Also the "
                          "processes that it has started.\n\nExample:\n  heapledger %s 4242\n",
                          argv[0], job, argv[0]) < 0;
    }
    pid_t pid;
    if (!flags_process(argc, argv, &pid))
        return STATUS_BAD_INPUT;
    remote_list remotes = {0};
    int status = terminal_fail(finder_find(pid, whole_tree, &remotes));
    for (size_t i = 0; i < remotes.count; i++)
        status |=
            terminal_fail(finder_excuse(&remotes, i, remote_ask(&remotes.at[i], verb, NULL, NULL)));
    free(remotes.at);
    return status;
}

int command_start(int argc, char **argv)
{
    return control(
        argc, argv, CONTROL_START,
        "Clears a process's figures, and records from now on. Earlier blocks are left out.");
}

int command_stop(int argc, char **argv)
{
    return control(
        argc, argv, CONTROL_STOP,
        "Pauses recording. The figures stay, and recorded blocks still go when they are freed.");
}

int command_resume(int argc, char **argv)
{
    return control(argc, argv, CONTROL_RESUME, "Goes on recording, without clearing the figures.");
}

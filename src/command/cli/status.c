#include "command/report/views/status.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/control/finder.h"
#include "command/util/terminal.h"

static const char HELP[] =
    "Usage: heapledger status [--format text|json] PID\n"
    "\n"
    "Shows a running process's figures, settings and losses. It writes no file.\n"
    "\n"
    "Example:\n"
    "  heapledger status 4242\n";

int command_status(int argc, char **argv)
{
    bool json = false;
    int result = flags_plain(argc, argv, HELP, &json);
    pid_t pid;
    if (result != FLAGS_GO_ON || !flags_process(argc, argv, &pid))
        return result != FLAGS_GO_ON ? result : STATUS_BAD_INPUT;
    remote_list found = {0};
    struct profile status = {0};
    char *fault = finder_find(pid, false, &found);
    result =
        terminal_fail(fault != NULL ? fault : remote_profile(found.at, CONTROL_STATUS, &status));
    if (result == 0 && json) {
        struct json *writer = json_open(stdout);
        status_json(writer, &status, found.at->pid);
        json_close(writer);
    } else if (result == 0) {
        status_text(stdout, &status);
    }
    profile_free(&status);
    free(found.at);
    return result;
}

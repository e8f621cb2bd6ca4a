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
    bool is_json = flags_only_format(argc, argv, HELP);
    remote_list found = {0};
    struct profile status;
    if (terminal_fail(finder_find(flags_process(argc, argv), false, &found)) != 0 ||
        terminal_fail(remote_profile(found.at, CONTROL_STATUS, &status)) != 0)
        return STATUS_BAD_INPUT;
    if (is_json) {
        struct json *json = json_open(stdout);
        status_json(json, &status, found.at->pid);
        json_close(json);
    } else {
        status_text(stdout, &status);
    }
    return 0;
}

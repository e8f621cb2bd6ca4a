#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/control/finder.h"
#include "command/report/views/process_list.h"
#include "command/util/terminal.h"

static const char HELP[] =
    "Usage: heapledger list [--format text|json]\n"
    "\n"
    "Lists your processes that are being profiled; for root, everyone's. ~ marks an estimate.\n"
    "\n"
    "Example:\n"
    "  heapledger list\n";

int command_list(int argc, char **argv)
{
    bool is_json = flags_only_format(argc, argv, HELP);
    if (optind != argc)
        return terminal_complain("list takes no arguments; for one process, use heapledger status");
    remote_list remotes = finder_all();
    struct process_list list = process_list_begin(stdout, is_json);
    for (size_t i = 0; i < remotes.count; i++) {
        struct profile status;
        char *error = remote_profile(&remotes.at[i], CONTROL_STATUS, &status);
        if (!remotes.at[i].has_ended)
            process_list_add_status(&list, remotes.at[i].pid, &status, error);
        free(error);
        profile_free(&status);
    }
    process_list_end(&list);
    if (list.count == 0 && !is_json)
        terminal_complain(
            "no process is being profiled; start one with `heapledger run -- PROGRAM`");
    return 0;
}

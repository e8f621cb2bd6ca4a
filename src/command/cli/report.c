#include "command/cli/commands.h"
#include "command/cli/view.h"
#include "command/profile/filter.h"
#include "command/profile/merge.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

#include <getopt.h>

static const char USAGE[] =
    "Usage: heapledger report [OPTIONS] SOURCE...\n"
    "\n"
    "Shows where memory goes. A SOURCE is a pprof file, a folder of them, or the id of a running\n"
    "process. Each process's latest profile is used, and several processes are merged.\n";

static const char EXAMPLES[] = "  heapledger report heap.server.4242.final.pb.gz\n"
                               "  heapledger report --type peak_space -o heap.html profiles/\n";

int command_report(int argc, char **argv)
{
    struct view view = {0};
    struct profile profile = {0};
    int status = view_parse(&view, argc, argv, USAGE, EXAMPLES);
    if (status == VIEW_GO_ON && optind == argc)
        status = terminal_complain(
            "report needs a profile, a folder or a process id; see heapledger report --help");
    if (status == VIEW_GO_ON &&
        !sources_load((struct sources){argv + optind, (size_t)(argc - optind), view_events(&view)},
                      &profile))
        status = STATUS_BAD_INPUT;
    if (status == VIEW_GO_ON) {
        view.is_diff = filter_knows_label(&profile, MERGE_BASE_LABEL);
        status = view_show(&view, &profile);
    }
    profile_free(&profile);
    view_free(&view);
    return status;
}

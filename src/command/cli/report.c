#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/report_options.h"
#include "command/profile/filter.h"
#include "command/profile/merge.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

static const char USAGE[] =
    "Usage: heapledger report [OPTIONS] SOURCE...\n"
    "\n"
    "Shows where memory goes. A SOURCE is a pprof file, a folder of them, or the id of a running\n"
    "process. Each process's latest profile is used, and several processes are merged.\n";

static const char EXAMPLES[] = "  heapledger report heap.server.4242.final.pb.gz\n"
                               "  heapledger report --type peak_space -o heap.html profiles/\n";

int command_report(int argc, char **argv)
{
    struct report_options options = report_options_parse(argc, argv, USAGE, EXAMPLES);
    flags_require(optind < argc, argv, "a profile, a folder or a process id");
    struct sources sources = {argv + optind, (size_t)(argc - optind), options.events};
    struct profile profile;
    if (!sources_load(sources, &profile))
        return STATUS_BAD_INPUT;
    options.is_diff = filter_knows_label(&profile, MERGE_BASE_LABEL);
    return report_options_write(&options, &profile);
}

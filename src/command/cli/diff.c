#include "command/analyze/difference.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/report_options.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

static const char USAGE[] =
    "Usage: heapledger diff [OPTIONS] OLD NEW\n"
    "\n"
    "Shows what grew and what shrank. OLD and NEW are pprof files, folders of them, or ids of\n"
    "running processes. Stacks are matched by name, so they may come from different builds.\n";

static const char EXAMPLES[] =
    "  heapledger diff heap.server.4242.0001.pb.gz heap.server.4242.0002.pb.gz\n"
    "  heapledger diff -o change.html before/ after/\n";

int command_diff(int argc, char **argv)
{
    struct report_options options = report_options_parse(argc, argv, USAGE, EXAMPLES);
    flags_require(argc - optind == 2, argv, "an old and a new profile");
    char **names = argv + optind;
    struct profile old, new, change;
    if (!sources_load((struct sources){names, 1, options.events}, &old) ||
        !sources_load((struct sources){names + 1, 1, options.events}, &new))
        return STATUS_BAD_INPUT;
    if (!difference_make(&change, &old, names[0], &new, names[1]))
        return terminal_complain("cannot compare %s with %s: they share no sample type", names[0],
                                 names[1]);
    options.is_diff = true;
    options.ignores_lines = !difference_has_same_builds(&old, &new);
    return report_options_write(&options, &change);
}

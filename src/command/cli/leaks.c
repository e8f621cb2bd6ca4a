#include "command/report/views/leaks.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/profile/filter.h"
#include "command/profile/merge.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

enum { FORMAT = FLAGS_FIRST_LONG, TOP, WRAPPER, NO_WRAPPERS };

static const struct option FLAGS[] = {
    {"format", required_argument, NULL, FORMAT},
    {"top", required_argument, NULL, TOP},
    {"wrapper", required_argument, NULL, WRAPPER},
    {"no-wrappers", no_argument, NULL, NO_WRAPPERS},
    FLAGS_HELP_AND_END,
};

static const char HELP[] =
    "Usage: heapledger leaks [OPTIONS] SOURCE...\n"
    "\n"
    "Lists the sites that keep growing, worst first, with the rate and the evidence. One profile "
    "of\n"
    "ten seconds under load is enough. After a scan it also shows what is lost, and who holds the\n"
    "rest. A SOURCE is a profile, a folder of them, or the id of a running process.\n"
    "\n"
    "Options:\n"
    "  --format FORMAT  text or json.\n"
    "  --top N          Entries in each list; 0 for all. The default is 10, or 100 in JSON.\n"
    "  --wrapper GLOB   Blame the callers of these functions, as for operator new.\n"
    "  --no-wrappers    Look through none of the built-in wrappers.\n"
    "\n"
    "Examples:\n"
    "  heapledger leaks 4242\n"
    "  heapledger leaks $(heapledger dump --scan 4242)\n";

int command_leaks(int argc, char **argv)
{
    bool is_json = false;
    uint64_t top = 0;
    struct blame_options blame = {0};
    for (int flag; (flag = flags_next(argc, argv, ":h", FLAGS, HELP)) != FLAGS_END;) {
        if (flag == FORMAT)
            is_json = flags_is_json();
        else if (flag == TOP)
            top = flags_top();
        else if (flag == WRAPPER)
            *VECTOR_ADD(&blame.wrappers) = optarg;
        else
            blame.off = true;
    }
    flags_require(optind < argc, argv, "a profile, a folder or a process id");
    struct profile profile;
    if (!sources_load((struct sources){argv + optind, (size_t)(argc - optind), 0}, &profile))
        return STATUS_BAD_INPUT;
    int type = profile_find_type(&profile, "inuse_space");
    if (type < 0 || filter_knows_label(&profile, MERGE_BASE_LABEL) ||
        (!filter_knows_label(&profile, "trend") && profile_total(&profile, type) != 0))
        return terminal_complain("leaks needs a heap profile as heapledger writes it, with the "
                                 "label trend; to compare two others, use heapledger diff");
    struct report report = report_open(&profile, type, &blame, stdout);
    report.top = top != 0 ? top : is_json ? 100 : 10;
    if (is_json) {
        struct json *json = json_open(stdout);
        leaks_json(json, &report);
        json_close(json);
    } else {
        leaks_text(&report);
    }
    return output_close(output_open(NULL), 0);
}

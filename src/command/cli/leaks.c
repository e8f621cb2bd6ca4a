#include "command/report/views/leaks.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/profile/filter.h"
#include "command/profile/merge.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

enum { FORMAT = 256, TOP, WRAPPER, NO_WRAPPERS };

static const struct option FLAGS[] = {
    {"format", required_argument, NULL, FORMAT},   {"top", required_argument, NULL, TOP},
    {"wrapper", required_argument, NULL, WRAPPER}, {"no-wrappers", no_argument, NULL, NO_WRAPPERS},
    {"help", no_argument, NULL, FLAGS_HELP},       {0},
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

struct request {
    bool json;
    uint64_t top;
    struct blame_options blame;
};

static int parse(struct request *request, int argc, char **argv)
{
    for (int flag; (flag = flags_next(argc, argv, ":h", FLAGS)) != FLAGS_END;) {
        if (flag == FLAGS_HELP)
            return fputs(HELP, stdout) < 0;
        if (flag == FLAGS_BAD || (flag == FORMAT && !flags_format(optarg, &request->json)) ||
            (flag == TOP && !flags_top(optarg, &request->top)))
            return STATUS_BAD_INPUT;
        if (flag == WRAPPER)
            *VECTOR_ADD(&request->blame.wrappers) = optarg;
        request->blame.off |= flag == NO_WRAPPERS;
    }
    return optind < argc ? FLAGS_GO_ON
                         : terminal_complain("leaks needs a profile, a folder or a process id; see "
                                             "heapledger leaks --help");
}

static int show(const struct request *request, struct profile *profile)
{
    int type = profile_find_type(profile, "inuse_space");
    if (type < 0 || filter_knows_label(profile, MERGE_BASE_LABEL) ||
        (!filter_knows_label(profile, "trend") && profile_total(profile, type) != 0))
        return terminal_complain("leaks needs a heap profile as heapledger writes it, with the "
                                 "label trend; to compare two others, use heapledger diff");
    struct output output;
    output_open(&output, NULL);
    struct report report = report_open(profile, type, &request->blame, output.file);
    report.top = request->top != 0 ? request->top : request->json ? 100 : 10;
    if (request->json) {
        struct json *json = json_open(output.file);
        leaks_json(json, &report);
        json_close(json);
    } else {
        leaks_text(&report);
    }
    report_free(&report);
    return output_close(&output, 0);
}

int command_leaks(int argc, char **argv)
{
    struct request request = {0};
    struct profile profile = {0};
    int status = parse(&request, argc, argv);
    if (status == FLAGS_GO_ON)
        status = sources_load((struct sources){argv + optind, (size_t)(argc - optind), 0}, &profile)
                     ? show(&request, &profile)
                     : STATUS_BAD_INPUT;
    profile_free(&profile);
    free(request.blame.wrappers.at);
    return status;
}

#include "command/top/top.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/util/terminal.h"
#include "common/base/values.h"

#include <string.h>
#include <unistd.h>

/* In the order of FLAGS. */
enum { DELAY = FLAGS_FIRST_LONG, SORT, FORMAT, COUNT, TOP, WRAPPER, NO_WRAPPERS };
enum { DEFAULT_SITES = 20 };

static const struct option FLAGS[] = {
    {"delay", required_argument, NULL, DELAY},       {"sort", required_argument, NULL, SORT},
    {"format", required_argument, NULL, FORMAT},     {"count", required_argument, NULL, COUNT},
    {"top", required_argument, NULL, TOP},           {"wrapper", required_argument, NULL, WRAPPER},
    {"no-wrappers", no_argument, NULL, NO_WRAPPERS}, FLAGS_HELP_AND_END,
};

#define SORT_NAMES "live, blocks, growth, growth/s, allocs/s or bytes/s"

static const char HELP[] =
    "Usage: heapledger top [OPTIONS] PID\n"
    "\n"
    "Shows a running program's live bytes, growth and allocation rate by site. A folder that\n"
    "it writes profiles to can stand for the PID. The keys are at the bottom of the screen.\n"
    "\n"
    "Options:\n"
    "  --delay TIME       Time between refreshes. The default is 1s.\n"
    "  --sort COLUMN      " SORT_NAMES ".\n"
    "  --wrapper GLOB     Blame the callers of these functions, as for operator new.\n"
    "  --no-wrappers      Look through none of the built-in wrappers.\n"
    "\n"
    "With any of these, or with no terminal, it prints frames instead:\n"
    "  --format FORMAT    text or json.\n"
    "  --count N          Frames to print; 0 for all until the program ends. The default is 1.\n"
    "  --top N            Sites in a frame; 0 for all. The default is 20.\n"
    "\n"
    "Examples:\n"
    "  heapledger top 4242\n"
    "  heapledger top --format json --sort growth --delay 10s --count 6 4242\n";

static void require(bool is_valid, int flag, const char *expected)
{
    if (!is_valid)
        flags_refuse_value(FLAGS[flag - FLAGS_FIRST_LONG].name, optarg, expected);
}

static void take_flag(struct top_options *options, int flag)
{
    if (options->print == NULL && (flag == COUNT || flag == TOP))
        options->print = print_text;
    if (flag == DELAY) {
        require(values_time(optarg, &options->delay) && options->delay > 0, flag,
                "a time above 0, such as 500ms or 2s");
    } else if (flag == SORT) {
        for (options->sort = 0; strcasecmp(optarg, TABLE_COLUMNS[options->sort].name) != 0;)
            require(++options->sort < MEASURE_COUNT, flag, SORT_NAMES);
    } else if (flag == FORMAT) {
        bool is_json = strcasecmp(optarg, "json") == 0;
        require(is_json || strcasecmp(optarg, "text") == 0, flag, "text or json");
        options->print = is_json ? print_json : print_text;
    } else if (flag == COUNT || flag == TOP) {
        require(values_count(optarg, flag == COUNT ? &options->frames : &options->sites), flag,
                "a whole number");
    } else if (flag == WRAPPER) {
        *VECTOR_ADD(&options->blame.wrappers) = optarg;
    } else {
        options->blame.off = true;
    }
}

int command_top(int argc, char **argv)
{
    static struct top_options options = {.delay = SECOND, .frames = 1, .sites = DEFAULT_SITES};
    for (int flag; (flag = flags_next(argc, argv, ":h", FLAGS, HELP)) != FLAGS_END;)
        take_flag(&options, flag);
    flags_require(argc - optind == 1, argv, "one process id or folder");
    if (options.sites == 0)
        options.sites = SIZE_MAX;
    if (options.print == NULL && !isatty(STDOUT_FILENO))
        options.print = print_text;
    terminal_forbid_progress();
    int status = terminal_fail(top_show(feed_of_sources(argv + optind, 1), &options));
    if (status != 0 || options.print == NULL)
        return status;
    return output_close(output_open(NULL), 0);
}

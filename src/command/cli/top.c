#include "command/top/top.h"
#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/util/terminal.h"
#include "common/base/values.h"

#include <string.h>
#include <unistd.h>

enum { DELAY = 256, SORT, FORMAT, COUNT, TOP, WRAPPER, NO_WRAPPERS };
enum { DEFAULT_SITES = 20 };

static const struct option FLAGS[] = {
    {"delay", required_argument, NULL, DELAY},
    {"sort", required_argument, NULL, SORT},
    {"format", required_argument, NULL, FORMAT},
    {"count", required_argument, NULL, COUNT},
    {"top", required_argument, NULL, TOP},
    {"wrapper", required_argument, NULL, WRAPPER},
    {"no-wrappers", no_argument, NULL, NO_WRAPPERS},
    {"help", no_argument, NULL, FLAGS_HELP},
    {0},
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

static bool refuse(const char *flag, const char *expected)
{
    return !terminal_complain("%s %s is not valid: expected %s", flag, optarg, expected);
}

static bool choose_sort(struct top_options *options)
{
    for (options->sort = 0; options->sort < MEASURE_COUNT; options->sort++)
        if (strcasecmp(optarg, TABLE_COLUMNS[options->sort].name) == 0)
            return true;
    return refuse("--sort", SORT_NAMES);
}

static bool take_flag(struct top_options *options, int flag)
{
    if (options->print == NULL && (flag == COUNT || flag == TOP))
        options->print = print_text;
    switch (flag) {
    case DELAY:
        return (values_time(optarg, &options->delay) && options->delay > 0) ||
               refuse("--delay", "a time above 0, such as 500ms or 2s");
    case SORT:
        return choose_sort(options);
    case FORMAT:
        options->print = strcasecmp(optarg, "json") == 0 ? print_json : print_text;
        return options->print == print_json || strcasecmp(optarg, "text") == 0 ||
               refuse("--format", "text or json");
    case COUNT:
        return values_count(optarg, &options->frames) || refuse("--count", "a whole number");
    case TOP:
        return values_count(optarg, &options->sites) || refuse("--top", "a whole number");
    case WRAPPER:
        *VECTOR_ADD(&options->blame.wrappers) = optarg;
        return true;
    case NO_WRAPPERS:
        options->blame.off = true;
        return true;
    default:
        return false;
    }
}

int command_top(int argc, char **argv)
{
    static struct top_options options = {.delay = SECOND, .frames = 1, .sites = DEFAULT_SITES};
    for (int flag; (flag = flags_next(argc, argv, ":h", FLAGS)) != FLAGS_END;) {
        if (flag == FLAGS_HELP) {
            fputs(HELP, stdout);
            return 0;
        }
        if (!take_flag(&options, flag))
            return STATUS_BAD_INPUT;
    }
    if (argc - optind != 1)
        return terminal_complain("top needs one process id or folder; see heapledger top --help");
    if (options.sites == 0)
        options.sites = SIZE_MAX;
    if (options.print == NULL && !isatty(STDOUT_FILENO))
        options.print = print_text;
    terminal_forbid_progress();
    int status = terminal_fail(top_show(feed_of_sources(argv + optind, 1), &options));
    if (status != 0 || options.print == NULL)
        return status;
    return output_close(&(struct output){.file = stdout}, 0);
}

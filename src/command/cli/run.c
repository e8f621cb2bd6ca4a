#include "command/cli/commands.h"
#include "command/cli/launch.h"
#include "command/report/views/run_summary.h"

#define PROFILES_TIMEOUT (SECOND / 2)

static void print_help(const struct flag *flag)
{
    puts("Usage: heapledger run [OPTIONS] -- PROGRAM [ARGUMENT...]\n"
         "\n"
         "Profiles a program and all that it starts, then prints a summary on standard error.\n"
         "Its input, output, signals and exit status are passed on.\n"
         "\n"
         "Options, each with its variable and default:");
    launch_print_options(flag->target);
    puts("\n"
         "Examples:\n"
         "  heapledger run -- ./server --port 8080\n"
         "  heapledger run --sample 512k --dir profiles -- make -j8");
    exit(0);
}

static void summarize(struct launch *launch, bool all_ended)
{
    struct highlights highlights = {0};
    run_profiles_read(&launch->profiles, highlights_add, &highlights);
    if (highlights.processes > 0)
        run_summary_print(&launch->profiles, &highlights);
    if (!all_ended)
        terminal_complain("some of its processes are still running; their profiles will be in %s",
                          launch->tree.folder);
    else if (highlights.processes == 0 && launch->profiles.merged_path != NULL)
        terminal_complain(
            "the folder has no more room within max_disk, so the profile was added to %s",
            terminal_quote(launch->profiles.merged_path));
    else if (highlights.processes == 0 && options_ledger_folder(&launch->options) != NULL)
        terminal_complain("no profile was written; try heapledger recover %s",
                          terminal_quote(launch->options.ledger_dir));
    else if (highlights.processes == 0)
        terminal_complain("no profile was written");
}

int command_run(int argc, char **argv)
{
    static struct launch launch;
    const struct flag flags[] = {{"help", no_argument, print_help, &launch}, {0}};
    launch_parse(&launch, argc, argv, "+:h", NULL, flags);
    int status = launch_run(&launch, argv + optind);
    if (status != 0)
        return status;
    /* Wait even under `quiet`: the exit of a container's first process would kill the dumper. */
    bool all_ended = run_profiles_wait(&launch.profiles, launch.child.pid, launch.child.status,
                                       PROFILES_TIMEOUT);
    if (!launch.options.quiet)
        summarize(&launch, all_ended);
    return child_mirror_end(&launch.child);
}

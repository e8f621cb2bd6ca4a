#include "command/cli/commands.h"
#include "command/cli/launch.h"
#include "command/cli/summary.h"
#include "command/util/terminal.h"

#define PATIENCE (SECOND / 2)

static void print_help(const struct launch *launch)
{
    puts("Usage: heapledger run [OPTIONS] -- PROGRAM [ARGUMENT...]\n"
         "\n"
         "Profiles a program and all that it starts, then prints a summary on standard error.\n"
         "Its input, output, signals and exit status are passed on.\n"
         "\n"
         "Options, each with its variable and default:");
    launch_print_options(launch);
    puts("\n"
         "Examples:\n"
         "  heapledger run -- ./server --port 8080\n"
         "  heapledger run --sample 512k --dir profiles -- make -j8");
}

int command_run(int argc, char **argv)
{
    static struct launch launch;
    launch_init(&launch, &(struct option){0});
    int flag = launch_next_flag(&launch, argc, argv);
    if (flag == FLAGS_HELP)
        print_help(&launch);
    if (flag != FLAGS_END)
        return flag == FLAGS_HELP ? 0 : STATUS_BAD_INPUT;
    int status = launch_run(&launch, argv + optind);
    if (status != 0)
        return status;
    /* Even under `quiet`: as a container's first process, our end would kill the dumper. */
    bool complete = outcome_await(&launch.outcome, &launch.child, PATIENCE);
    if (!launch.options.quiet)
        summary_print(&launch.outcome, complete, launch.options.ledger_dir);
    return child_mirror_end(&launch.child);
}

#include "command/cli/commands.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/profile/pprof_write.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"

#include <string.h>
#include <unistd.h>

enum { TREE = FLAGS_FIRST_LONG, SCAN };

static const struct option FLAGS[] = {
    {"output", required_argument, NULL, 'o'},
    {"tree", no_argument, NULL, TREE},
    {"scan", no_argument, NULL, SCAN},
    FLAGS_HELP_AND_END,
};

static const char HELP[] =
    "Usage: heapledger dump [OPTIONS] PID\n"
    "\n"
    "Writes a profile of a running process, and prints its path once the file is whole.\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE  Write it here, and not to the process's folder. - is standard output.\n"
    "  --tree             Also the processes that it has started. With -o, they are merged.\n"
    "  --scan             Pause the process, and find which blocks are lost and who holds the "
    "rest.\n"
    "\n"
    "Example:\n"
    "  go tool pprof -top $(heapledger dump 4242)\n";

static char *dump_in_place(struct remote *remote)
{
    char *path;
    char *error = remote_ask(remote, CONTROL_DUMP, &path, NULL);
    if (error != NULL)
        return error;
    /* If the dumper runs in a container, its path may be valid only in there. */
    char *inside = process_root_path(remote->pid, path);
    terminal_print_path(access(path, F_OK) != 0 && access(inside, F_OK) == 0 ? inside : path);
    free(inside);
    free(path);
    return NULL;
}

static int dump_to(const remote_list *remotes, const char *path)
{
    if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return terminal_complain("a profile is binary; give -o FILE");
    part_list parts = {0};
    struct profile profile;
    if (terminal_fail(parts_finish(&parts, sources_fetch(remotes, &parts), &profile)) != 0)
        return STATUS_BAD_INPUT;
    struct output output = output_open(path);
    int status = output_close(output, pprof_write(&profile, fileno(output.file)));
    if (status == 0 && output.path != NULL)
        terminal_print_path(path);
    return status;
}

int command_dump(int argc, char **argv)
{
    const char *path = NULL;
    bool whole_tree = false;
    uint64_t request_flags = 0;
    for (int flag; (flag = flags_next(argc, argv, ":ho:", FLAGS, HELP)) != FLAGS_END;) {
        whole_tree |= flag == TREE;
        request_flags |= flag == SCAN ? CONTROL_SCAN : 0;
        path = flag == 'o' ? optarg : path;
    }
    remote_list remotes = {0};
    int status = terminal_fail(finder_find(flags_process(argc, argv), whole_tree, &remotes));
    for (size_t i = 0; i < remotes.count; i++)
        remotes.at[i].flags = request_flags;
    if (status == 0 && path != NULL)
        return dump_to(&remotes, path);
    for (size_t i = 0; i < remotes.count; i++)
        status |= terminal_fail(finder_ignore_if_ended(&remotes, i, dump_in_place(&remotes.at[i])));
    return status;
}

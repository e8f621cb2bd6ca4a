#include "command/report/views/check.h"
#include "command/cli/commands.h"
#include "command/cli/launch.h"
#include "command/cli/output.h"
#include "command/util/terminal.h"
#include "common/base/os.h"
#include "common/base/values.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE (10 * SECOND)

enum { MAX_LEAK = LAUNCH_OWN_FLAG, MAX_PEAK, MAX_ALLOCS, SUPPRESS, FORMAT, OUTPUT = 'o' };
enum { STATUS_FAILED = 1 };

static const struct option FLAGS[] = {
    {"max-leak", required_argument, NULL, MAX_LEAK},
    {"max-peak", required_argument, NULL, MAX_PEAK},
    {"max-allocs", required_argument, NULL, MAX_ALLOCS},
    {"suppress", required_argument, NULL, SUPPRESS},
    {"format", required_argument, NULL, FORMAT},
    {"output", required_argument, NULL, OUTPUT},
    {0},
};

static const char HELP[] =
    "Usage: heapledger check [LIMITS] -- PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs a program, and returns 1 if it and all that it starts exceed a limit. It also returns 1 "
    "if\n"
    "the program fails, or if the figures are incomplete. With no limit, it is --max-leak 0.\n"
    "\n"
    "Options:\n"
    "  --max-leak SIZE    Bytes that nothing points to at exit.\n"
    "  --max-peak SIZE    Live bytes at the peak.\n"
    "  --max-allocs N     Allocations.\n"
    "  --suppress FILE    Leave out the leaks that its leak:PATTERN lines match. May be repeated.\n"
    "  --format FORMAT    text, on standard error; or json, on standard output after the "
    "program's.\n"
    "  -o, --output FILE  Write the verdict here.\n"
    "  --dir FOLDER       Keep the profiles here.\n"
    "The other options of `heapledger run` work too, such as --only.\n"
    "\n"
    "Example:\n"
    "  heapledger check --max-leak 0 --max-peak 200M --suppress lsan.supp -- ./unit-tests\n";

struct check {
    struct launch launch;
    struct gate gate;
    bool json;
    const char *path;
    char *scratch; /* the folder that we have made for the profiles, or NULL */
};

static bool take_flag(struct check *check, int flag)
{
    if (flag == SUPPRESS)
        return terminal_fail(suppressions_read(&check->gate.suppressions, optarg)) == 0;
    if (flag == FORMAT)
        return flags_format(optarg, &check->json);
    if (flag == OUTPUT)
        return output_can_open(check->path = optarg);
    struct gate_limit *limit = &check->gate.limits[flag - MAX_LEAK];
    limit->is_set =
        flag == MAX_ALLOCS ? values_count(optarg, &limit->most) : values_size(optarg, &limit->most);
    return limit->is_set ||
           !terminal_complain(
               "--%s %s is not valid: expected %s", FLAGS[flag - MAX_LEAK].name, optarg,
               flag == MAX_ALLOCS ? "a whole number" : "a size such as 0, 64k or 1.5G");
}

static int parse(struct check *check, int argc, char **argv)
{
    launch_init(&check->launch, FLAGS);
    check->launch.letters = "+:ho:";
    for (int flag; (flag = launch_next_flag(&check->launch, argc, argv)) != FLAGS_END;) {
        if (flag == FLAGS_HELP)
            return fputs(HELP, stdout) < 0;
        if (flag == FLAGS_BAD || !take_flag(check, flag))
            return STATUS_BAD_INPUT;
    }
    struct gate_limit *limits = check->gate.limits;
    limits[MEASURE_LEAK].is_set |= !limits[MEASURE_PEAK].is_set && !limits[MEASURE_ALLOCS].is_set;
    if (check->launch.options.sample != 0 || !check->launch.options.active ||
        !(check->launch.options.events & EVENTS_HEAP))
        return terminal_complain(
            "check needs every block; turn off sample, and leave active and the event heap on");
    if (check->gate.suppressions.list.count > 0 && !limits[MEASURE_LEAK].is_set)
        return terminal_complain("--suppress applies to leaks alone; add --max-leak");
    return FLAGS_GO_ON;
}

static bool prepare(struct check *check)
{
    struct launch *launch = &check->launch;
    launch->child.keeps_output = check->json && check->path == NULL;
    if (check->gate.limits[MEASURE_LEAK].is_set)
        launch_set(launch, options_find("scan"), "1");
    const char *chosen = getenv(OPTIONS_PREFIX "DIR");
    if (chosen != NULL && chosen[0] != '\0')
        return true;
    const char *parent = getenv("TMPDIR");
    check->scratch =
        memory_format("%s/heapledger-XXXXXX", parent != NULL && parent[0] == '/' ? parent : "/tmp");
    if (mkdtemp(check->scratch) == NULL)
        return !terminal_complain("cannot make a folder for the profiles: %s; give --dir",
                                  os_error_text(-errno));
    return launch_set(launch, options_find("dir"), check->scratch) &&
           launch_set(launch, options_find("interval"), "0");
}

static void remove_scratch(char *folder)
{
    path_list paths = {0};
    folder_list(folder, &paths);
    for (size_t i = 0; i < paths.count; i++)
        unlink(paths.at[i]);
    folder_free(&paths);
    rmdir(folder);
}

static int judge(struct check *check)
{
    struct launch *launch = &check->launch;
    struct gate *gate = &check->gate;
    int end = launch->child.status;
    if (WIFSIGNALED(end))
        gate_add_problem(gate, "the program was killed by signal %d (%s)", WTERMSIG(end),
                         strsignal(WTERMSIG(end)));
    else if (WEXITSTATUS(end) != 0)
        gate_add_problem(gate, "the program failed with status %d", WEXITSTATUS(end));
    if (!outcome_await(&launch->outcome, &launch->child, PATIENCE))
        gate_add_problem(gate, "some of its processes are still running");
    bool root_counts = strcmp(launch->options.only, "*") == 0;
    bool has_root = outcome_has_final_profile(&launch->outcome, launch->child.pid);
    if (!outcome_visit(&launch->outcome, gate_take, gate))
        gate_add_problem(gate, "a profile could not be read");
    if (gate->lives.count == 0)
        gate_add_problem(gate, "nothing was profiled");
    else if (root_counts && !has_root)
        gate_add_problem(gate, "the program itself left no final profile");
    struct output output = {.file = stderr};
    bool elsewhere = check->json || check->path != NULL;
    if (elsewhere && !output_open(&output, check->path))
        return STATUS_BAD_INPUT;
    bool passed = gate_judge(gate);
    (check->json ? gate_write_json : gate_write_text)(gate, output.file, passed);
    gate_free(gate);
    int status = passed ? 0 : STATUS_FAILED;
    return elsewhere && output_close(&output, 0) != 0 ? STATUS_BAD_INPUT : status;
}

int command_check(int argc, char **argv)
{
    static struct check check;
    int status = parse(&check, argc, argv);
    if (status != FLAGS_GO_ON)
        return status;
    status = prepare(&check) && launch_run(&check.launch, argv + optind) == 0 ? judge(&check)
                                                                              : STATUS_BAD_INPUT;
    if (check.scratch != NULL)
        remove_scratch(check.scratch);
    return status;
}

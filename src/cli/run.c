#include "base/options.h"
#include "base/os.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/outcome.h"
#include "cli/preloads.h"
#include "util/terminal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { ALLOCATOR = 256, FIRST_OPTION, NAME_SIZE = 64, MOST_OPTIONS = 64 };
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, GO_ON = -1 };

struct request {
    struct options options;
    const char *allocator;
    char names[MOST_OPTIONS][NAME_SIZE];
    struct option flags[MOST_OPTIONS + 3];
};

static void make_flags(struct request *request)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        char *name = request->names[i];
        snprintf(name, NAME_SIZE, "%s", OPTION_SPECS[i].name);
        for (char *mark = name; (mark = strchr(mark, '_')) != NULL;)
            *mark = '-';
        request->flags[i] =
            (struct option){name, OPTION_SPECS[i].is_switch ? optional_argument : required_argument,
                            NULL, FIRST_OPTION + (int)i};
    }
    request->flags[OPTION_COUNT] = (struct option){"allocator", required_argument, NULL, ALLOCATOR};
    request->flags[OPTION_COUNT + 1] = (struct option){"help", no_argument, NULL, FLAGS_HELP};
}

static void print_help(const struct request *request)
{
    puts("Usage: heapledger run [OPTIONS] -- PROGRAM [ARGUMENT...]\n"
         "\n"
         "Profiles a program and all that it starts, then prints a summary on standard error.\n"
         "Its input, output, signals and exit status are passed on.\n"
         "\n"
         "Options, each with its variable and default:");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_spec *spec = &OPTION_SPECS[i];
        char buffer[NAME_SIZE];
        struct text variable = TEXT_IN(buffer);
        options_add_variable_name(&variable, spec);
        int used =
            printf("  --%s %s", request->names[i], spec->is_switch ? "[1|0]" : spec->placeholder);
        printf("%*s%s=%s\n      %s\n", MAX(24 - used, 1), "", buffer, spec->default_value,
               spec->help);
    }
    puts("  --allocator NAME\n"
         "      Run the program on jemalloc, tcmalloc or mimalloc.\n"
         "\n"
         "Examples:\n"
         "  heapledger run -- ./server --port 8080\n"
         "  heapledger run --sample 512k --dir profiles -- make -j8");
}

/* After a switch, the next word may be its value or the program. */
static bool next_word_is_value(const struct option_spec *spec, int argc, char **argv)
{
    if (optind + 1 >= argc || argv[optind][0] == '-')
        return false;
    uint64_t value;
    return spec->parse(argv[optind], &value) || strcmp(argv[optind + 1], "--") == 0;
}

static bool take_option(struct request *request, size_t index, int argc, char **argv)
{
    const struct option_spec *spec = &OPTION_SPECS[index];
    const char *value = optarg;
    if (value == NULL && next_word_is_value(spec, argc, argv))
        value = argv[optind++];
    value = value != NULL ? value : "1";
    if (!options_set(&request->options, spec, value))
        return !terminal_complain("--%s %s is not valid: expected %s", request->names[index], value,
                                  spec->accepts);
    char buffer[NAME_SIZE];
    struct text variable = TEXT_IN(buffer);
    options_add_variable_name(&variable, spec);
    setenv(buffer, value, 1);
    return true;
}

/* The library would only warn, and go on with the default. */
static bool take_variables(struct options *options)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        char buffer[512];
        struct text complaint = TEXT_IN(buffer);
        const struct option_spec *spec;
        if (text_starts_with(*entry, OPTIONS_PREFIX) &&
            options_set_variable(options, *entry, &spec, &complaint) == OPTION_INVALID)
            return !terminal_complain("%s", buffer);
    }
    return true;
}

static int parse(struct request *request, int argc, char **argv)
{
    make_flags(request);
    options_set_defaults(&request->options);
    unsetenv(TREE_VARIABLE);
    for (int flag; (flag = flags_next(argc, argv, "+:h", request->flags)) != FLAGS_END;) {
        if (flag == FLAGS_HELP) {
            print_help(request);
            return 0;
        }
        if (flag == ALLOCATOR)
            request->allocator = optarg;
        else if (flag == FLAGS_BAD ||
                 !take_option(request, (size_t)(flag - FIRST_OPTION), argc, argv))
            return STATUS_BAD_INPUT;
    }
    if (optind == argc)
        return terminal_complain("run needs a program; see heapledger run --help");
    return take_variables(&request->options) ? GO_ON : STATUS_BAD_INPUT;
}

int command_run(int argc, char **argv)
{
    static struct request request;
    int status = parse(&request, argc, argv);
    if (status != GO_ON)
        return status;
    char **command = argv + optind;
    static struct tree tree;
    if (!preloads_set(request.allocator))
        return STATUS_BAD_INPUT;
    int error = tree_plant(&tree, &request.options);
    if (error < 0)
        return terminal_complain("cannot write profiles to %s: %s", request.options.dir,
                                 os_error_text(error));
    const char *obstacle = preloads_obstacle(command[0]);
    if (obstacle != NULL)
        terminal_complain("%s cannot be profiled: %s", command[0], obstacle);

    struct outcome outcome;
    struct child child;
    outcome_begin(&outcome, &tree, request.options.dir);
    error = child_run(&child, command, &tree, (int)request.options.signal);
    if (error < 0) {
        terminal_complain("cannot run %s: %s", command[0], os_error_text(error));
        return error == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    if (!request.options.quiet)
        outcome_print(&outcome, &child);
    return child_mirror_end(&child);
}

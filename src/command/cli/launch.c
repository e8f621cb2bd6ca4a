#include "command/cli/launch.h"

#include "command/cli/preloads.h"
#include "command/util/terminal.h"
#include "common/base/os.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { ALLOCATOR = 2 * LAUNCH_OWN_FLAG, FIRST_OPTION };
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

void launch_init(struct launch *launch, const struct option *own)
{
    struct option *flag = launch->flags;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        char *name = launch->names[i];
        snprintf(name, LAUNCH_NAME_SIZE, "%s", OPTION_SPECS[i].name);
        for (char *mark = name; (mark = strchr(mark, '_')) != NULL;)
            *mark = '-';
        *flag++ =
            (struct option){name, OPTION_SPECS[i].is_switch ? optional_argument : required_argument,
                            NULL, FIRST_OPTION + (int)i};
    }
    *flag++ = (struct option){"allocator", required_argument, NULL, ALLOCATOR};
    *flag++ = (struct option){"help", no_argument, NULL, FLAGS_HELP};
    while (own->name != NULL)
        *flag++ = *own++;
    launch->letters = "+:h";
    options_set_defaults(&launch->options);
    unsetenv(TREE_VARIABLE);
}

void launch_print_options(const struct launch *launch)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_spec *spec = &OPTION_SPECS[i];
        char buffer[LAUNCH_NAME_SIZE];
        struct text variable = TEXT_IN(buffer);
        options_add_variable_name(&variable, spec);
        int used =
            printf("  --%s %s", launch->names[i], spec->is_switch ? "[1|0]" : spec->placeholder);
        printf("%*s%s=%s\n      %s\n", MAX(24 - used, 2), "", buffer, spec->default_value,
               spec->help);
        if (!spec->is_switch)
            printf("      Takes %s.\n", spec->accepts);
    }
    puts("  --allocator NAME\n      Run the program on jemalloc, tcmalloc or mimalloc.");
}

/* After a switch, the next word may be its value or the program. */
static bool next_word_is_value(const struct option_spec *spec, int argc, char **argv)
{
    if (optind + 1 >= argc || argv[optind][0] == '-')
        return false;
    uint64_t value;
    return spec->parse(argv[optind], &value) || strcmp(argv[optind + 1], "--") == 0;
}

bool launch_set(struct launch *launch, const struct option_spec *spec, const char *value)
{
    if (!options_set(&launch->options, spec, value))
        return !terminal_complain("--%s %s is not valid: expected %s",
                                  launch->names[spec - OPTION_SPECS], value, spec->accepts);
    char buffer[LAUNCH_NAME_SIZE];
    struct text variable = TEXT_IN(buffer);
    options_add_variable_name(&variable, spec);
    setenv(buffer, value, 1);
    return true;
}

static bool take_option(struct launch *launch, const struct option_spec *spec, int argc,
                        char **argv)
{
    const char *value = optarg;
    if (value == NULL && next_word_is_value(spec, argc, argv))
        value = argv[optind++];
    return launch_set(launch, spec, value != NULL ? value : "1");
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

int launch_next_flag(struct launch *launch, int argc, char **argv)
{
    int flag;
    while ((flag = flags_next(argc, argv, launch->letters, launch->flags)) >= ALLOCATOR) {
        if (flag == ALLOCATOR)
            launch->allocator = optarg;
        else if (!take_option(launch, &OPTION_SPECS[flag - FIRST_OPTION], argc, argv))
            return FLAGS_BAD;
    }
    if (flag == FLAGS_END && optind == argc)
        terminal_complain("%s needs a program; see heapledger %s --help", argv[0], argv[0]);
    return flag == FLAGS_END && (optind == argc || !take_variables(&launch->options)) ? FLAGS_BAD
                                                                                      : flag;
}

int launch_run(struct launch *launch, char **command)
{
    if (!preloads_set(launch->allocator))
        return STATUS_BAD_INPUT;
    int error = tree_plant(&launch->tree, &launch->options);
    if (error < 0)
        return terminal_complain("cannot write profiles to %s: %s", launch->options.dir,
                                 os_error_text(error));
    const char *obstacle = preloads_obstacle(command[0]);
    if (obstacle != NULL)
        terminal_complain("%s cannot be profiled: %s", command[0], obstacle);
    outcome_begin(&launch->outcome, &launch->tree, launch->options.dir);
    error = child_run(&launch->child, command, &launch->tree, (int)launch->options.signal);
    if (error == 0)
        return 0;
    terminal_complain("cannot run %s: %s", command[0], os_error_text(error));
    return error == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

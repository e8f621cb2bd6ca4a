#include "command/cli/flags.h"

#include "command/proc/process.h"
#include "command/util/terminal.h"
#include "common/base/text.h"
#include "common/base/values.h"

int flags_next(int argc, char **argv, const char *letters, const struct option *flags,
               const char *help)
{
    int flag = getopt_long(argc, argv, letters, flags, NULL);
    const char *word = argv[optind - 1];
    if (flag == ':')
        exit(terminal_complain("%s needs a value; see heapledger %s --help", word, argv[0]));
    if (flag == '?' && !text_starts_with(word, "--"))
        exit(terminal_complain("-%c is not an option; see heapledger %s --help", optopt, argv[0]));
    if (flag == '?')
        exit(terminal_complain("%s is not an option; see heapledger %s --help", word, argv[0]));
    if (flag == FLAGS_HELP && help != NULL)
        exit(fputs(help, stdout) < 0);
    return flag;
}

bool flags_only_format(int argc, char **argv, const char *help)
{
    static const struct option flags[] = {{"format", required_argument, NULL, FLAGS_FIRST_LONG},
                                          FLAGS_HELP_AND_END};
    bool is_json = false;
    while (flags_next(argc, argv, ":h", flags, help) != FLAGS_END)
        is_json = flags_is_json();
    return is_json;
}

void flags_require(bool condition, char **argv, const char *what)
{
    if (!condition)
        exit(terminal_complain("%s needs %s; see heapledger %s --help", argv[0], what, argv[0]));
}

void flags_refuse_value(const char *name, const char *value, const char *expected)
{
    exit(terminal_complain("--%s %s is not valid: expected %s", name, value, expected));
}

bool flags_is_json(void)
{
    uint64_t choice;
    if (!values_choice(optarg, (const char *const[]){"text", "json", NULL}, &choice))
        exit(terminal_complain("there is no format '%s' here; the formats are text and json",
                               optarg));
    return choice == 1;
}

uint64_t flags_top(void)
{
    uint64_t top;
    if (!values_count(optarg, &top))
        flags_refuse_value("top", optarg, "a whole number");
    return top != 0 ? top : INT64_MAX;
}

pid_t flags_process(int argc, char **argv)
{
    pid_t pid;
    if (argc - optind != 1)
        exit(terminal_complain("%s needs one process id; see heapledger list", argv[0]));
    if (!process_parse_id(argv[optind], &pid))
        exit(terminal_complain("'%s' is not a process id; see heapledger list", argv[optind]));
    return pid;
}

#include "command/cli/flags.h"

#include "command/proc/process.h"
#include "command/util/terminal.h"
#include "common/base/text.h"
#include "common/base/values.h"

int flags_next(int argc, char **argv, const char *letters, const struct option *options)
{
    int flag = getopt_long(argc, argv, letters, options, NULL);
    if (flag == ':')
        terminal_complain("%s needs a value; see heapledger %s --help", argv[optind - 1], argv[0]);
    else if (flag == '?' && !text_starts_with(argv[optind - 1], "--"))
        terminal_complain("-%c is not an option; see heapledger %s --help", optopt, argv[0]);
    else if (flag == '?')
        terminal_complain("%s is not an option; see heapledger %s --help", argv[optind - 1],
                          argv[0]);
    return flag == ':' ? FLAGS_BAD : flag;
}

bool flags_format(const char *value, bool *json)
{
    uint64_t choice = 0;
    bool known = values_choice(value, (const char *const[]){"text", "json", NULL}, &choice);
    *json = choice == 1;
    return known ||
           !terminal_complain("there is no format '%s' here; the formats are text and json", value);
}

bool flags_top(const char *value, uint64_t *top)
{
    if (!values_count(value, top))
        return !terminal_complain("--top %s is not valid: expected a whole number", value);
    *top = *top != 0 ? *top : INT64_MAX;
    return true;
}

int flags_plain(int argc, char **argv, const char *help, bool *json)
{
    static const struct option flags[] = {
        {"format", required_argument, NULL, 'f'}, {"help", no_argument, NULL, FLAGS_HELP}, {0}};
    for (int flag; (flag = flags_next(argc, argv, ":h", flags + (json == NULL))) != FLAGS_END;) {
        if (flag == FLAGS_HELP)
            return fputs(help, stdout) < 0;
        if (flag == FLAGS_BAD || json == NULL || !flags_format(optarg, json))
            return STATUS_BAD_INPUT;
    }
    return FLAGS_GO_ON;
}

bool flags_process(int argc, char **argv, pid_t *pid)
{
    if (argc - optind != 1)
        return !terminal_complain("%s needs one process id; see heapledger list", argv[0]);
    return process_parse_id(argv[optind], pid) ||
           !terminal_complain("'%s' is not a process id; see heapledger list", argv[optind]);
}

#include "cli/flags.h"

#include "base/text.h"
#include "util/terminal.h"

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

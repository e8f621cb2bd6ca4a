/* getopt_long with our own messages, for the subcommands. On bad usage these functions print a
 * message and exit with STATUS_BAD_INPUT. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Flags that have no letter are numbered from FLAGS_FIRST_LONG. */
enum { FLAGS_END = -1, FLAGS_HELP = 'h', FLAGS_FIRST_LONG = 256 };

/* Ends a table of flags. */
// clang-format off
#define FLAGS_HELP_AND_END {"help", no_argument, NULL, FLAGS_HELP}, {0}
// clang-format on

/* Returns the next flag, or FLAGS_END with optind at the other arguments. `letters` is as for
 * getopt, and includes ":h". For --help it prints `help` and exits; if that is NULL, it returns
 * FLAGS_HELP instead. */
int flags_next(int argc, char **argv, const char *letters, const struct option *flags,
               const char *help);

/* Reads the flags of a command that has only --format and --help. Returns whether to write JSON. */
bool flags_only_format(int argc, char **argv, const char *help);

/* Unless `condition` holds, says that the command needs `what`. */
void flags_require(bool condition, char **argv, const char *what);

/* Says that the long flag `name` does not accept `value`. */
_Noreturn void flags_refuse_value(const char *name, const char *value, const char *expected);

/* These two parse optarg: that of --format, and that of --top, where 0 stands for all. */
bool flags_is_json(void);
uint64_t flags_top(void);

/* Parses the only argument that follows the flags, as a process id. */
pid_t flags_process(int argc, char **argv);

/* getopt_long, with our own messages. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { FLAGS_END = -1, FLAGS_BAD = '?', FLAGS_HELP = 'h' };

/* `letters` is as for getopt, after a colon, and has h. FLAGS_BAD comes after a complaint. */
int flags_next(int argc, char **argv, const char *letters, const struct option *options);

enum { FLAGS_GO_ON = -1 };

/* Reads the flags of a command that has only --help and, unless `json` is NULL, --format. Leaves
 * optind at the other arguments. Returns FLAGS_GO_ON or an exit status. */
int flags_plain(int argc, char **argv, const char *help, bool *json);

/* Reads the value of --format. Each of these returns false after a complaint. */
bool flags_format(const char *value, bool *json);

/* Reads the value of --top, where 0 means all. */
bool flags_top(const char *value, uint64_t *top);

/* Reads the one argument that is left, as a process id. */
bool flags_process(int argc, char **argv, pid_t *pid);

/* getopt_long, with our own messages. */
#pragma once

#include <getopt.h>

enum { FLAGS_END = -1, FLAGS_BAD = '?', FLAGS_HELP = 'h' };

/* `letters` is as for getopt, after a colon, and has h. FLAGS_BAD comes after a complaint. */
int flags_next(int argc, char **argv, const char *letters, const struct option *options);

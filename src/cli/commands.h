/* The subcommands. Each gets the arguments from its own name on, and returns the exit status. */
#pragma once

int command_run(int argc, char **argv);
int command_report(int argc, char **argv);
int command_diff(int argc, char **argv);
int command_symbolize(int argc, char **argv);

/* Writes one refresh of `top` to a pipe or a file, as doc/commands.md describes it. cli/top.c
 * chooses between the two. */
#pragma once

#include "command/top/poller.h"
#include "command/top/table.h"

#include <stdio.h>

void print_text(FILE *output, const struct poller_state *state, const site_list *rows, size_t max);

/* One object on one line. */
void print_json(FILE *output, const struct poller_state *state, const site_list *rows, size_t max);

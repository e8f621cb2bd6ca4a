/* Writes one refresh of `top` to standard output, as doc/commands.md describes it. For top.c. */
#pragma once

#include "command/top/poller.h"
#include "command/top/table.h"

void print_text(const struct poller_state *state, const site_list *rows, size_t max);

/* One object on one line. */
void print_json(const struct poller_state *state, const site_list *rows, size_t max);

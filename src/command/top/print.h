/* Writes a frame of figures for a pipe or a file. The JSON fields are described in doc/top.md. */
#pragma once

#include "command/top/table.h"
#include "command/top/watch.h"

void print_text(FILE *output, const struct news *news, const site_list *rows, size_t most);

/* One object on one line. */
void print_json(FILE *output, const struct news *news, const site_list *rows, size_t most);

/* Draws what lies above and below the table: the header, and the line of keys. */
#pragma once

#include "command/top/browser.h"
#include "command/top/header.h"

/* Uses at most `height` rows from the top, and returns how many. Notices are the last to go. */
int margins_draw_header(const struct header *header, int height, int width);

void margins_draw_keys(const struct browser *browser, int row, int width);

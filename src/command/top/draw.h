/* Draws the header, the table or stacks, and the line of keys, at any window size. For top.c. */
#pragma once

#include "command/top/browser.h"

/* `busy_time` is how long the current load has taken so far. */
void draw_browser(struct browser *browser, uint64_t busy_time);

/* Draws a browser on the screen, whatever its size. */
#pragma once

#include "command/top/browser.h"

/* `busy_time` is for how long the next profile has been awaited. */
void draw_browser(struct browser *browser, uint64_t busy_time);

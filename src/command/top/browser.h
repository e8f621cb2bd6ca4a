/* What the user has chosen to see, and what each key does to that. */
#pragma once

#include "command/top/stacks.h"
#include "command/top/table.h"
#include "command/top/watch.h"

struct browser {
    struct news news;
    struct order order;
    char filter[128];
    enum { BROWSER_SITES, BROWSER_TYPING, BROWSER_STACKS } mode;
    bool paused;
    bool done;

    site_list rows;
    size_t selected;
    const struct site_name *followed; /* NULL keeps the selection on the first row */
    stack_lines stacks;

    /* Drawing sets the page's height, and keeps the other two in range. */
    size_t page;
    size_t first_row;
    size_t first_stack_line;
};

/* Must follow every change of `news`. */
void browser_update(struct browser *browser);
void browser_press(struct browser *browser, int key);
void browser_free(struct browser *browser);

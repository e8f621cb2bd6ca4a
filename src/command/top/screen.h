/* The terminal, through ncurses: rows of UTF-8 text out, keys and signals in. For one thread
 * of top/. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Switches the terminal to full-screen mode. Returns NULL, or the cause of failure, which the
 * caller frees. */
char *screen_open(void);

/* Restores the terminal. If a terminating signal has arrived, the process then dies of it. */
void screen_close(void);

/* Waits for a key, a new size, `descriptor` (unless -1) or half a second. Returns false when a
 * terminating signal has arrived or the terminal is gone. */
bool screen_wait(int descriptor);

/* What screen_key returns. Any other key is returned as its bytes, one at a time. */
enum {
    SCREEN_NO_KEY = -1,
    SCREEN_ENTER = '\n',
    SCREEN_ESCAPE = 27,
    SCREEN_BACKSPACE = 127,
    SCREEN_UP = 256,
    SCREEN_DOWN,
    SCREEN_LEFT,
    SCREEN_RIGHT,
    SCREEN_PAGE_UP,
    SCREEN_PAGE_DOWN,
    SCREEN_HOME,
    SCREEN_END,
    SCREEN_OTHER_KEY,
};

int screen_key(void);

/* Bits that can be combined, but with only one of the last three, which are colours. */
enum screen_style {
    SCREEN_PLAIN = 0,
    SCREEN_BOLD = 1,
    SCREEN_FAINT = 2,
    SCREEN_INVERSE = 4,
    SCREEN_GREW = 8,
    SCREEN_SHRANK = 16,
    SCREEN_NOTICE = 24,
};

/* A frame is drawn between these two. */
void screen_erase(int *height, int *width);
void screen_show(void);

/* Writes in at most `room` columns, with an ellipsis if it is cut. Returns the columns used. */
int screen_put(int row, int column, int room, unsigned style, const char *text);
void screen_fill(int row, unsigned style);

int screen_columns(const char *text);

/* The length of the longest prefix that fits in `room` columns. */
size_t screen_fitting(const char *text, int room);

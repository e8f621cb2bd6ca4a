/* The terminal, through ncurses: rows of UTF-8 text out, keys and signals in. For one thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Takes the screen. Returns NULL, or the cause of failure, which the caller frees. */
char *screen_open(void);

/* Gives it back. If a signal asked for the end, the process then dies of it. */
void screen_close(void);

/* Waits for a key, a new size, `descriptor` (unless -1) or half a second. Returns false when a
 * signal asks for the end or the terminal is gone. */
bool screen_wait(int descriptor);

/* Other keys are their bytes. */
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

/* They can be combined. */
enum look {
    LOOK_PLAIN = 0,
    LOOK_BOLD = 1,
    LOOK_FAINT = 2,
    LOOK_INVERSE = 4,
    LOOK_GREW = 8,
    LOOK_SHRANK = 16,
    LOOK_NOTICE = 24,
};

/* A frame is drawn between these two. */
void screen_erase(int *height, int *width);
void screen_show(void);

/* Writes in at most `room` columns, and marks a cut. Returns the columns used. */
int screen_put(int row, int column, int room, unsigned look, const char *text);
void screen_fill(int row, unsigned look);

int screen_columns(const char *text);

/* The length of the longest start that fits in `room` columns. */
size_t screen_fitting(const char *text, int room);

/* The terminal, through ncurses: rows of UTF-8 text out, keys and signals in. For one thread
 * of top/. Only screen.c may call ncurses, which it loads when needed; others use its constants. */
#pragma once

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

/* Switches the terminal to full-screen mode. Returns NULL, or the cause of failure, which the
 * caller frees. */
char *screen_open(void);

/* Restores the terminal. If a terminating signal has arrived, the process then dies of it. */
void screen_close(void);

/* Waits for a key, a new size, `descriptor` (unless -1) or half a second. Returns false when a
 * terminating signal has arrived or the terminal is gone. */
bool screen_wait(int descriptor);

/* Returns a KEY_ constant, or the bytes of another key one at a time, or ERR if none waits. */
int screen_key(void);

/* A style is made of ncurses' A_ attributes and at most one of these colour pairs. */
enum {
    SCREEN_GREW = NCURSES_BITS(1, 0),
    SCREEN_SHRANK = NCURSES_BITS(2, 0),
    SCREEN_NOTICE = NCURSES_BITS(3, 0),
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

#include "command/top/margins.h"

#include "command/top/screen.h"

#include <string.h>

enum { GAP = 2, LEAST_TITLE = 12, SUMMARY_ROWS = 1 + HEADER_TOTALS };

/* Breaks the text at spaces, and returns its rows. Draws nothing if `row` is negative. */
static int wrap(int row, int width, const char *text)
{
    int count = 0;
    for (; *text != '\0'; count++) {
        size_t length = screen_fitting(text, MAX(width, 2));
        const char *space = text[length] != '\0' ? memrchr(text, ' ', length + 1) : NULL;
        if (space != NULL)
            length = (size_t)(space - text);
        char *part = memory_format("%.*s", (int)length, text);
        if (row >= 0)
            screen_put(row + count, 0, width, LOOK_NOTICE, part);
        free(part);
        text += length + (space != NULL);
    }
    return count;
}

static int draw_notices(const struct header *header, int row, int room, int width)
{
    int count = (int)header->notices.count;
    int needed = 0;
    for (int i = 0; i < count; i++)
        needed += wrap(-1, width, header->notices.at[i]);
    if (needed <= room) {
        for (int i = 0; i < count; i++)
            row += wrap(row, width, header->notices.at[i]);
        return row;
    }
    for (int i = 0; i < MIN(count, room); i++, row++) {
        char more[32] = "";
        if (i == room - 1 && count > room)
            snprintf(more, sizeof more, " (%d more)", count - room);
        int used =
            screen_put(row, 0, width - (int)strlen(more), LOOK_NOTICE, header->notices.at[i]);
        screen_put(row, used, width, LOOK_NOTICE, more);
    }
    return row;
}

int margins_draw_header(const struct header *header, int height, int width)
{
    int summary = MIN(SUMMARY_ROWS, height - (header->notices.count > 0 && height > 0));
    if (summary > 0) {
        int room = MAX(width - GAP - screen_columns(header->process), LEAST_TITLE);
        int used = screen_put(0, 0, room, LOOK_BOLD, header->title);
        screen_put(0, used + GAP, width, LOOK_PLAIN, header->process);
    }
    for (int row = 1; row < summary; row++)
        screen_put(row, 0, width, LOOK_PLAIN, header->totals[row - 1]);
    return draw_notices(header, summary, height - summary, width);
}

struct hint {
    const char *key;
    const char *job;
};

/* The most needed first, as a narrow window loses the last. */
static const struct hint HINTS[][9] = {
    [BROWSER_SITES] = {{"q", "quit"},
                       {"Enter", "stacks"},
                       {"s", "sort"},
                       {"r", "reverse"},
                       {"/", "filter"},
                       {"p", "pause"},
                       {"↑↓", "move"},
                       {"PgDn", "page"}},
    [BROWSER_TYPING] = {{"Enter", "keep"}, {"Esc", "clear"}},
    [BROWSER_STACKS] =
        {{"q", "quit"}, {"Esc", "back"}, {"p", "pause"}, {"↑↓", "scroll"}, {"PgDn", "page"}},
};

void margins_draw_keys(const struct browser *browser, int row, int width)
{
    int column = 0;
    if (browser->paused)
        column += screen_put(row, column, width, LOOK_NOTICE | LOOK_INVERSE, "PAUSED") + GAP;
    if (browser->mode == BROWSER_TYPING) {
        column += screen_put(row, column, width, LOOK_BOLD, "Filter: ");
        column += screen_put(row, column, width, LOOK_PLAIN, browser->filter);
        column += screen_put(row, column, width, LOOK_INVERSE, " ") + GAP;
    }
    for (const struct hint *hint = HINTS[browser->mode]; hint->key != NULL; hint++) {
        if (column + screen_columns(hint->key) + 1 + screen_columns(hint->job) > width)
            break;
        column += screen_put(row, column, width, LOOK_BOLD, hint->key) + 1;
        column += screen_put(row, column, width, LOOK_PLAIN, hint->job) + GAP;
    }
}

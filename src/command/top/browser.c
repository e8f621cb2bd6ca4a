#include "command/top/browser.h"

#include "command/top/screen.h"
#include "common/base/text.h"

#include <limits.h>
#include <string.h>

void browser_update(struct browser *browser)
{
    table_arrange(&browser->rows, browser->state.reading, browser->order, browser->filter);
    size_t row = 0;
    while (row < browser->rows.count && browser->rows.at[row]->name != browser->followed)
        row++;
    browser->selected = row < browser->rows.count ? row : 0;
    if (browser->mode == BROWSER_STACKS && row == browser->rows.count)
        browser->mode = BROWSER_SITES;
    if (browser->mode != BROWSER_STACKS)
        return;
    const struct site_figures *followed = browser->rows.at[row];
    stacks_describe(&browser->stacks, browser->state.reading, followed->site,
                    followed->figures[MEASURE_LIVE] != 0 &&
                        browser->order.measure < MEASURE_ALLOCATION_RATE);
}

/* Returns false if the key is not one that moves. */
static bool move(size_t *position, size_t last, size_t page, int key)
{
    if (key == SCREEN_UP || key == 'k')
        *position -= *position > 0;
    else if (key == SCREEN_DOWN || key == 'j')
        ++*position;
    else if (key == SCREEN_PAGE_UP)
        *position -= MIN(*position, page);
    else if (key == SCREEN_PAGE_DOWN || key == ' ')
        *position += page;
    else if (key == SCREEN_HOME || key == 'g')
        *position = 0;
    else if (key == SCREEN_END || key == 'G')
        *position = last;
    else
        return false;
    *position = MIN(*position, last);
    return true;
}

static void show_from_top(struct browser *browser)
{
    browser->followed = NULL;
    browser_update(browser);
}

static void press_typing(struct browser *browser, int key)
{
    size_t length = strlen(browser->filter);
    if (key == SCREEN_ENTER || key == SCREEN_ESCAPE)
        browser->mode = BROWSER_SITES;
    if (key == SCREEN_ESCAPE)
        length = 0;
    else if (key == SCREEN_BACKSPACE)
        length = length > 0 ? text_fitting(browser->filter, length - 1) : 0;
    else if (key >= ' ' && key <= UCHAR_MAX && length + 1 < sizeof browser->filter)
        browser->filter[length++] = (char)key;
    browser->filter[length] = '\0';
    show_from_top(browser);
}

static void press_in_stacks(struct browser *browser, int key)
{
    size_t count = browser->stacks.count;
    if (key == SCREEN_ESCAPE || key == SCREEN_BACKSPACE || key == SCREEN_LEFT)
        browser->mode = BROWSER_SITES;
    else
        move(&browser->first_stack_line, count - MIN(count, browser->page), browser->page, key);
}

static void sort_by(struct browser *browser, unsigned measure, bool reversed)
{
    browser->order = (struct table_order){measure % MEASURE_COUNT, reversed};
    show_from_top(browser);
}

static void press_in_sites(struct browser *browser, int key)
{
    struct table_order order = browser->order;
    size_t count = browser->rows.count;
    if (count > 0 && move(&browser->selected, count - 1, browser->page, key)) {
        browser->followed = browser->rows.at[browser->selected]->name;
    } else if (count > 0 && key == SCREEN_ENTER) {
        browser->followed = browser->rows.at[browser->selected]->name;
        browser->mode = BROWSER_STACKS;
        browser->first_stack_line = 0;
        browser_update(browser);
    } else if (key == 's' || key == '>' || key == SCREEN_RIGHT) {
        sort_by(browser, order.measure + 1, order.reversed);
    } else if (key == '<' || key == SCREEN_LEFT) {
        sort_by(browser, order.measure + MEASURE_COUNT - 1, order.reversed);
    } else if (key >= '1' && key < '1' + MEASURE_COUNT) {
        sort_by(browser, (unsigned)(key - '1'), order.reversed);
    } else if (key == 'r') {
        sort_by(browser, order.measure, !order.reversed);
    } else if (key == '/') {
        browser->mode = BROWSER_TYPING;
    } else if (key == SCREEN_ESCAPE) {
        browser->filter[0] = '\0';
        show_from_top(browser);
    }
}

void browser_press(struct browser *browser, int key)
{
    if (browser->mode == BROWSER_TYPING)
        press_typing(browser, key);
    else if (key == 'q')
        browser->done = true;
    else if (key == 'p')
        browser->paused = !browser->paused;
    else if (browser->mode == BROWSER_STACKS)
        press_in_stacks(browser, key);
    else
        press_in_sites(browser, key);
}

void browser_free(struct browser *browser)
{
    stacks_free(&browser->stacks);
    free(browser->rows.at);
    free(browser->state.error);
    reading_free(browser->state.reading);
}

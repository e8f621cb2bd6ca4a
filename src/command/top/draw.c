#include "command/top/draw.h"

#include "command/top/margins.h"
#include "command/top/screen.h"

#include <string.h>

enum { GAP = 2, LEAST_SITE = 26, LEAST_FUNCTION = 24, LEAST_HEIGHT_FOR_KEYS = 4 };

struct layout {
    int width;
    int widths[MEASURE_COUNT]; /* 0 for a column that is left out */
    int site;                  /* where the names start */
};

static struct layout lay_out(const struct browser *browser, int width, size_t first, size_t count)
{
    static const enum measure least_needed_first[MEASURE_COUNT] = {
        MEASURE_BLOCKS,          MEASURE_BYTE_RATE, MEASURE_GROWTH_RATE,
        MEASURE_ALLOCATION_RATE, MEASURE_GROWTH,    MEASURE_LIVE,
    };
    struct layout layout = {.width = width, .site = 1};
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        layout.widths[measure] =
            table_width(browser->news.reading, measure, &browser->rows, first, count);
        layout.site += layout.widths[measure] + 1;
    }
    for (size_t i = 0; i < MEASURE_COUNT && width - layout.site < LEAST_SITE; i++) {
        enum measure measure = least_needed_first[i];
        if (measure != browser->order.measure) {
            layout.site -= layout.widths[measure] + 1;
            layout.widths[measure] = 0;
        }
    }
    return layout;
}

/* Aligns ASCII text to the right of its column, and steps to the next. */
static void put_cell(int row, int *column, int width, unsigned look, const char *text)
{
    if (width == 0)
        return;
    screen_put(row, *column + width - (int)strlen(text), width, look, text);
    *column += width + 1;
}

static void put_name(int row, int column, int width, unsigned look, const char *function,
                     const char *place)
{
    int room = width - column - (place[0] != '\0' ? GAP + screen_columns(place) : 0);
    column += screen_put(row, column, room >= LEAST_FUNCTION ? room : width, look, function) + GAP;
    if (column + screen_columns(place) <= width)
        screen_put(row, column, width, look & LOOK_INVERSE ? look : LOOK_FAINT, place);
}

static void draw_headings(const struct browser *browser, const struct layout *layout, int row)
{
    int column = 0;
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        const char *heading = TABLE_COLUMNS[measure].heading;
        put_cell(row, &column, layout->widths[measure], LOOK_BOLD, heading);
        if (measure == browser->order.measure)
            screen_put(row, column - 2 - (int)strlen(heading), 1, LOOK_BOLD,
                       browser->order.reversed ? "▲" : "▼");
    }
    size_t count = browser->rows.count;
    char *heading = memory_format("SITE %zu/%zu%s%s", browser->selected + (count > 0), count,
                                  browser->filter[0] != '\0' ? " with " : "", browser->filter);
    screen_put(row, layout->site, layout->width, LOOK_BOLD, heading);
    free(heading);
}

static void draw_site(const struct browser *browser, const struct layout *layout, int row,
                      size_t index)
{
    const struct site_figures *site = browser->rows.at[index];
    unsigned look = index == browser->selected ? LOOK_INVERSE : LOOK_PLAIN;
    screen_fill(row, look);
    int column = 0;
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        double value = site->figures[measure];
        unsigned trend = value > 0 ? LOOK_GREW : value < 0 ? LOOK_SHRANK : LOOK_PLAIN;
        put_cell(row, &column, layout->widths[measure],
                 look == LOOK_PLAIN && TABLE_COLUMNS[measure].is_change ? trend : look,
                 table_figure(browser->news.reading, measure, value).text);
    }
    put_name(row, layout->site, layout->width, look, site->name->short_function, site->name->place);
}

static void draw_sites(struct browser *browser, int row, int end, int width)
{
    bool has_headings = end - row > 1;
    size_t page = browser->page = (size_t)MAX(end - row - has_headings, 1);
    size_t count = browser->rows.count;
    size_t first = MIN(browser->first_row, MIN(browser->selected, count - MIN(count, page)));
    if (browser->selected >= first + page)
        first = browser->selected + 1 - page;
    browser->first_row = first;
    struct layout layout = lay_out(browser, width, first, page);
    if (has_headings)
        draw_headings(browser, &layout, row++);
    if (count == 0)
        screen_put(row, 0, width, LOOK_FAINT,
                   browser->filter[0] != '\0' ? "No site matches" : "No allocations yet");
    for (size_t i = first; i < count && row < end; i++)
        draw_site(browser, &layout, row++, i);
}

static void draw_stacks(struct browser *browser, int row, int end, int width)
{
    if (end - row > 3) {
        struct layout layout = lay_out(browser, width, browser->selected, 1);
        draw_headings(browser, &layout, row++);
        draw_site(browser, &layout, row++, browser->selected);
    }
    size_t page = browser->page = (size_t)MAX(end - row, 1);
    size_t count = browser->stacks.count;
    browser->first_stack_line = MIN(browser->first_stack_line, count - MIN(count, page));
    for (size_t i = browser->first_stack_line; i < count && row < end; i++) {
        static const unsigned looks[] = {
            [STACK_HEADING] = LOOK_BOLD, [STACK_WRAPPER] = LOOK_FAINT, [STACK_FRAME] = LOOK_PLAIN};
        const struct stack_line *line = &browser->stacks.at[i];
        put_name(row++, line->kind == STACK_HEADING ? 0 : GAP, width, looks[line->kind], line->text,
                 line->place);
    }
}

void draw_browser(struct browser *browser, uint64_t busy_time)
{
    int height;
    int width;
    screen_erase(&height, &width);
    struct header header = header_make(&browser->news, busy_time);
    int row = margins_draw_header(&header, (height - 1) / 2, width);
    header_free(&header);
    if (height >= LEAST_HEIGHT_FOR_KEYS)
        margins_draw_keys(browser, --height, width);
    if (browser->mode == BROWSER_STACKS)
        draw_stacks(browser, row, height, width);
    else
        draw_sites(browser, row, height, width);
    screen_show();
}

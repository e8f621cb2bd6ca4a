/* The table of sites: its columns, its order and how its figures are written. For top/ and
 * cli/top.c. */
#pragma once

#include "command/top/reading.h"

struct table_column {
    const char *name; /* for --sort */
    const char *json_key;
    const char *heading;
    const char *unit;
    bool is_change;
    int width; /* the minimum */
};

extern const struct table_column TABLE_COLUMNS[MEASURE_COUNT];

struct table_order {
    enum top_measure measure;
    bool reversed;
};

typedef VECTOR(const struct site_figures *) site_list;

/* Refills `rows` with the sites whose function or place holds `filter`, in any letter case. */
void table_arrange(site_list *rows, const struct top_reading *reading, struct table_order order,
                   const char *filter);

/* An estimate starts with "~", and an unknown figure is "-". */
struct figure table_figure(const struct top_reading *reading, enum top_measure measure,
                           double value);

/* The width that the column needs for these rows. */
int table_width(const struct top_reading *reading, enum top_measure measure, const site_list *rows,
                size_t first, size_t count);

/* The table of sites: its columns, its order and how its figures are written. */
#pragma once

#include "command/top/reading.h"

struct column {
    const char *name; /* for --sort */
    const char *json_key;
    const char *heading;
    const char *unit;
    bool is_change;
    int width; /* the least */
};

extern const struct column TABLE_COLUMNS[MEASURE_COUNT];

struct order {
    enum measure measure;
    bool reversed;
};

typedef VECTOR(const struct site_figures *) site_list;

/* Refills `rows` with the sites whose function or place holds `filter`, in any letter case. */
void table_arrange(site_list *rows, const struct reading *reading, struct order order,
                   const char *filter);

/* An estimate starts with "~", and an unknown figure is "-". */
struct figure table_figure(const struct reading *reading, enum measure measure, double value);

/* The width that the column needs for these rows. */
int table_width(const struct reading *reading, enum measure measure, const site_list *rows,
                size_t first, size_t count);
